import { input, llmStage, mapStage, openai, pipeline, pipelineStage, StageError, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, deltas, latch, ofKind } from "../support/watch.js";

const any = input(z.any());
const define = (id, output) => pipeline(id, { version: "1", input: any, output });
const echo = define("echo", llmStage("say", { needs: { any }, model: openai("m"), prompt: ({ any }) => String(any) }));
const pure = (run) => define("pure", stage("do", { local: true, needs: { any }, run: ({ any }) => run(any) }));
const range = (count) => Array.from({ length: count }, (_, n) => n);

async function start(rig, output, options = {}) {
  await rig.serve([define("p", output)]);
  return rig.client.start("p", null, options);
}

test("children's events appear under prefixed ids, before their stage ends, and their usage adds up", async ({
  rig,
}) => {
  rig.sim.reply(({ user }) => ({ chunks: [`<${user}>`] }));
  const each = mapStage("each", { items: () => ["a", "b"], pipeline: echo });
  const sub = pipelineStage("sub", { pipeline: define("middle", each), input: () => null });
  const run = await start(rig, sub, { live: true });
  const events = await collect(run.events());

  const { output, usage } = await run.result();
  expect(output).toEqual(["<a>", "<b>"]);
  expect(usage.output).toBe(rig.sim.ledger[0].usage.output + rig.sim.ledger[1].usage.output);
  const ends = ofKind(events, "stage:end").map(({ stageId }) => stageId);
  expect([ends.slice(0, 2).sort(), ends.slice(2)]).toEqual([
    ["sub/each[0]/say", "sub/each[1]/say"],
    ["sub/each", "sub"],
  ]);
  expect(deltas(events.filter(({ stageId }) => stageId === "sub/each[1]/say"))).toEqual(["<b>"]);
  expect(ofKind(events, "pipeline:start")).toHaveLength(1);
  expect(await collect(run.events())).toHaveLength(events.length);
  await expect.poll(async () => (await rig.client.list()).map(({ id }) => id)).toEqual([run.id]);
});

test("a map over no items is empty, and one over too many is refused", async ({ rig }) => {
  const over = (count) => define(`over-${count}`, mapStage("each", { items: () => range(count), pipeline: echo }));
  await rig.serve([over(0), over(10_001)]);
  expect((await (await rig.client.start("over-0", null)).result()).output).toEqual([]);
  await expect((await rig.client.start("over-10001", null)).result()).rejects.toMatchObject({ code: "too_many_items" });
});

test("a map over 100 items of 100 KB needs no storage", async ({ rig }) => {
  const items = () => range(100).map((n) => `${n} `.padEnd(100_000, "x"));
  const run = await start(rig, mapStage("each", { items, pipeline: pure(Number.parseInt), concurrency: 100 }));
  expect((await run.result()).output).toEqual(range(100));
}, 180_000);

for (const count of [12, 101]) {
  test(`a map of ${count} items keeps within its concurrency, and can collect errors`, async ({ rig }) => {
    let [running, most] = [0, 0];
    const item = stage("do", {
      needs: { any },
      async run({ any: n }) {
        most = Math.max(most, ++running);
        await new Promise((resolve) => setTimeout(resolve, 20));
        running--;
        if (n === 7) throw new StageError("Unlucky.", { code: "seven" });
        return n;
      },
    });
    const each = mapStage("each", {
      items: () => range(count),
      pipeline: define("item", item),
      concurrency: 11,
      onError: "collect",
    });
    const { output } = await (await start(rig, each)).result();

    const failed = { ok: false, error: { stage: "do", code: "seven", message: "Unlucky." } };
    expect(output).toEqual(range(count).map((n) => (n === 7 ? failed : { ok: true, output: n })));
    expect(most).toBeLessThanOrEqual(11);
  });
}

test("a failed item fails the run with its path, and no more items start", async ({ rig }) => {
  rig.sim.reply(({ user }) => (user === "1" ? { refusal: "No." } : "Yes."));
  const run = await start(rig, mapStage("each", { items: () => range(5), pipeline: echo, concurrency: 1 }));
  const error = await run.result().catch((thrown) => thrown);
  expect(error).toMatchObject({ stage: "each[1]/say", code: "refusal" });
  expect(rig.sim.ledger).toHaveLength(2);
  expect(error.usage.output).toBe(rig.sim.ledger[0].usage.output + rig.sim.ledger[1].usage.output);
});

test("a token budget stops new calls with a clear failure", async ({ rig }) => {
  rig.sim.reply("x".repeat(400));
  let last = llmStage("s0", { model: openai("m"), prompt: "Go." });
  for (const n of [1, 2, 3]) last = llmStage(`s${n}`, { needs: { last }, model: openai("m"), prompt: "Go." });
  await expect((await start(rig, last, { tokenBudget: 150 })).result()).rejects.toMatchObject({
    stage: "s2",
    code: "budget_exceeded",
  });
  expect(rig.sim.ledger).toHaveLength(2);
});

for (const count of [30, 150]) {
  test(`a token budget covers the children of a map of ${count}`, async ({ rig }) => {
    rig.sim.reply({ chunks: ["x".repeat(400)], queuedMs: 300 });
    let last = llmStage("s0", { model: openai("m"), prompt: "Go." });
    for (const n of [1, 2, 3, 4, 5, 6])
      last = llmStage(`s${n}`, { needs: { last }, model: openai("m"), prompt: "Go." });
    const each = mapStage("each", {
      items: () => range(count),
      pipeline: define("chain", last),
      concurrency: 4,
      onError: "collect",
    });
    await expect((await start(rig, each, { tokenBudget: 750 })).result()).rejects.toMatchObject({
      code: "budget_exceeded",
    });
    // Eight calls reach the budget. Each child on its own would make all seven of its calls: 28.
    expect(rig.sim.ledger.length).toBeGreaterThanOrEqual(8);
    expect(rig.sim.ledger.length).toBeLessThanOrEqual(20);
  });
}

test("a map's scheduleToCloseTimeout cancels its children", async ({ rig }) => {
  rig.sim.reply({ holdQueued: latch() });
  const run = await start(rig, mapStage("each", { items: () => ["a"], pipeline: echo, scheduleToCloseTimeout: "4s" }));
  await expect(run.result()).rejects.toMatchObject({ stage: "each", code: "timeout" });
  expect(rig.sim.ledger.filter(({ status }) => status !== "cancelled")).toEqual([]);
});
