import { input, llmStage, mapStage, openai, optional, pipeline } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, ofKind } from "../support/watch.js";

const any = input(z.any());
const define = (id, output, version = "1") => pipeline(id, { version, input: any, output });
const ask = (id, needs = {}, prompt = () => id) => llmStage(id, { needs, model: openai("m"), prompt });
const echo = define(
  "echo",
  ask("say", { any }, ({ any }) => `item ${any}`),
);
const each = (count) => mapStage("each", { items: () => Array.from({ length: count }, (_, n) => n), pipeline: echo });

/** The prompts that were paid for since the last time this was asked. */
const paid = (rig) =>
  rig.sim.ledger
    .splice(0)
    .map(({ request }) => request.user)
    .sort();

test("fixing the last prompt costs only the last stage, also on a new version", async ({ rig }) => {
  let ninth = ask("s1");
  for (let n = 2; n <= 9; n++) ninth = ask(`s${n}`, { ninth });
  const versions = ["typo", "fixed"].map((text, n) =>
    define(
      "p",
      ask("last", { ninth }, () => text),
      `${n + 1}`,
    ),
  );
  await rig.serve(versions);
  const first = await rig.client.start(versions[0], null);
  await first.result();
  expect(paid(rig)).toHaveLength(10);

  const second = await rig.client.get(first.id).rerun({ from: "last" });
  const { stages, usage } = await second.result();
  expect(usage.output).toBe(rig.sim.ledger[0].usage.output);
  expect(paid(rig)).toEqual(["fixed"]);
  expect(stages.s9).toMatchObject({ status: "completed", reused: true, attempts: 0 });
  expect(ofKind(await collect(second.events()), "stage:reused")).toHaveLength(9);
  await expect((await second.rerun({ from: "lost" })).result()).rejects.toThrow(/no stage "lost". Its stages are last/);
});

test("from runs everything downstream afresh, and nothing beside it", async ({ rig }) => {
  const a = ask("a");
  await rig.serve([define("p", ask("d", { b: ask("b", { a }), c: ask("c", { a }) }))]);
  const run = await rig.client.start("p", null);
  await run.result();
  paid(rig);
  await (await run.rerun({ from: "b" })).result();
  expect(paid(rig)).toEqual(["b", "d"]);
});

for (const count of [10, 101]) {
  test(`when item 7 of ${count} fails, a rerun pays for no finished item`, async ({ rig }) => {
    rig.sim.reply(({ user }) => (user === "item 7" ? { refusal: "No." } : user));
    await rig.serve([define("p", each(count))]);
    const run = await rig.client.start("p", null);
    await expect(run.result()).rejects.toMatchObject({ stage: "each[7]/say" });
    const before = paid(rig);

    rig.sim.reply(({ user }) => user);
    const { output } = await (await run.rerun()).result();
    expect(output).toEqual(Array.from({ length: count }, (_, n) => `item ${n}`));
    const after = paid(rig);
    expect(after.filter((prompt) => before.includes(prompt))).toEqual(["item 7"]);
    expect(before.length + after.length).toBe(count + 1);
  }, 180_000);
}

test("from reaches into a map: one item, or one stage of every item", async ({ rig }) => {
  await rig.serve([define("p", each(3))]);
  const run = await rig.client.start("p", null);
  await run.result();
  paid(rig);
  await (await run.rerun({ from: "each[1]" })).result();
  expect(paid(rig)).toEqual(["item 1"]);
  await (await run.rerun({ from: "each/say" })).result();
  expect(paid(rig)).toHaveLength(3);
  for (const from of ["each/sayy", "each[3]", "each/say/more"]) {
    await expect((await run.rerun({ from })).result()).rejects.toMatchObject({ code: "unknown_stage" });
  }
  await expect((await run.rerun({ from: "say" })).result()).rejects.toThrow("Name it as each/say.");
});

test("a stage that ran without a failed optional need runs again once that need completes", async ({ rig }) => {
  rig.sim.next({ refusal: "No." });
  await rig.serve([
    define(
      "p",
      ask("b", { a: optional(ask("a")) }, ({ a }) => (a ? "b" : "b alone")),
    ),
  ]);
  const run = await rig.client.start("p", null);
  await run.result();
  paid(rig);
  await (await run.rerun()).result();
  expect(paid(rig)).toEqual(["a", "b"]);
});

test("a rerun of a rerun still finds what only the first run finished", async ({ rig }) => {
  await rig.serve([define("p", { a: ask("a"), z: ask("z", { y: ask("y", { x: ask("x") }) }) })]);
  const first = await rig.client.start("p", null);
  await first.result();
  const second = await first.rerun({ from: "a", tokenBudget: 0 });
  await expect(second.result()).rejects.toMatchObject({ stage: "a" });
  paid(rig);
  await (await second.rerun({ tokenBudget: 1e6 })).result();
  expect(paid(rig)).toEqual(["a"]);
});

test("neither a prompt that changes its needs nor a default that varies defeats reuse", async ({ rig }) => {
  const given = input(z.object({ list: z.array(z.string()), id: z.number().default(Math.random) }));
  const sorted = ask("sorted", { given }, ({ given }) => given.list.sort().join());
  await rig.serve([pipeline("p", { version: "1", input: given, output: ask("last", { sorted }) })]);
  rig.sim.next("Sorted.", { refusal: "No." });
  const start = () => rig.client.start("p", { list: ["b", "a"] }, { id: rig.taskQueue, onFailed: "rerun" });
  const failed = await start();
  await expect(failed.result()).rejects.toMatchObject({ stage: "last" });
  paid(rig);

  const again = await start();
  await failed.cancel();
  await again.result();
  await (await start()).result();
  expect(paid(rig)).toEqual(["last"]);
});
