import { llmStage, loopStage, mapStage, openai, stage } from "restage";
import { sseResponse } from "restage/client";
import { expect } from "vitest";
import { any, declined, define } from "../change/scenario.js";
import { test } from "../support/rig.js";
import { collect, latch, ofKind, until } from "../support/watch.js";

/** Each round adds one to its input, and writes down its key. */
function counting({ failsAt = () => false } = {}) {
  const done = [];
  const add = stage("add", {
    needs: { any },
    run: ({ any }, { idempotencyKey: key }) =>
      done.push({ from: any, key }) && failsAt(any) ? Promise.reject(declined()) : any + 1,
  });
  const loop = (options = {}, pipeline = define("round", add)) =>
    loopStage("count", {
      needs: { any },
      pipeline,
      input: (_, last) => last ?? 0,
      until: (output, { any }) => output >= any,
      maxRounds: 4,
      ...options,
    });
  return { done, loop };
}

test("a loop ends when `until` holds, fails at maxRounds or takes the last output, and tells its rounds in order", async ({
  rig,
}) => {
  const { done, loop } = counting();
  const strict = loop({ when: ({ any }) => any > 0 });
  await rig.serve([
    define("strict", strict),
    define("lenient", loop({ onMaxRounds: "last" }, strict.definition.pipeline)),
  ]);
  const run = await rig.client.start("strict", 3);

  expect((await run.result()).output).toBe(3);
  expect(new Set(done.map(({ key }) => key)).size).toBe(3);
  const events = await collect(run.events());
  expect(ofKind(events, "stage:end").map(({ stageId }) => stageId)).toEqual([
    "count[0]/add",
    "count[1]/add",
    "count[2]/add",
    "count",
  ]);
  const reconnecting = [];
  for (let after = ""; reconnecting.length < events.length;) {
    const stream = run.events({ after });
    for await (const event of stream) if (reconnecting.push(event)) break;
    after = stream.cursor;
  }
  expect(reconnecting).toEqual(events);

  expect((await (await rig.client.start("strict", 4)).result()).output).toBe(4);
  expect((await (await rig.client.start("strict", 0)).result()).output).toBe(null);
  await expect((await rig.client.start("strict", 5)).result()).rejects.toMatchObject({
    stage: "count",
    code: "max_rounds",
  });
  expect((await (await rig.client.start("lenient", 5)).result()).output).toBe(4);
});

test("a rerun repeats no finished round, and `from` a round runs that and the later ones under new keys", async ({
  rig,
}) => {
  let isBroken = true;
  const { done, loop } = counting({ failsAt: (from) => isBroken && from === 2 });
  await rig.serve([define("p", loop())]);
  const run = await rig.client.start("p", 4);
  await expect(run.result()).rejects.toMatchObject({ stage: "count[2]/add", code: "declined" });
  isBroken = false;

  const again = await run.rerun();
  expect((await again.result()).output).toBe(4);
  expect(done.map(({ from }) => from)).toEqual([0, 1, 2, 2, 3]);
  expect(done[3].key).toBe(done[2].key);

  await (await again.rerun({ from: "count[2]" })).result();
  expect(done.slice(5).map(({ from }) => from)).toEqual([2, 3]);
  expect(new Set(done.map(({ key }) => key)).size).toBe(6);
  await expect((await again.rerun({ from: "count[4]" })).result()).rejects.toThrow(/there were 4 rounds/);
});

test("loops nest with maps in either order, and rounds with equal inputs are different work", async ({ rig }) => {
  const { done, loop } = counting();
  const inner = define("inner", loop());
  const each = define("each", mapStage("each", { pipeline: inner, items: () => [1, 2] }));
  let rounds = 0;
  await rig.serve([
    define("p", loopStage("outer", { pipeline: each, input: () => null, until: () => ++rounds >= 2, maxRounds: 3 })),
  ]);
  const run = await rig.client.start("p", null);

  expect((await run.result()).output).toEqual([1, 2]);
  expect(new Set(done.map(({ key }) => key)).size).toBe(6);
  expect(ofKind(await collect(run.events()), "stage:end").map(({ stageId }) => stageId)).toContain(
    "outer[1]/each[1]/count[1]/add",
  );
});

test("a loop obeys the budget and a cancel, and a browser sees no round unless it is named", async ({ rig }) => {
  const draft = define("draft", llmStage("write", { model: openai("m"), prompt: "Write." }));
  const refine = (id, until) =>
    define(id, loopStage("refine", { pipeline: draft, input: () => null, until, maxRounds: 1_000 }));
  await rig.serve([refine("endless", () => false), refine("picky", (text) => text === "Good.")]);

  rig.sim.next("Rejected.", "Good.");
  const picky = await rig.client.start("picky", null);
  expect((await picky.result()).usage.output).toBeGreaterThan(0);
  expect(await (await sseResponse(picky)).text()).not.toContain("Rejected");
  expect(await (await sseResponse(picky, { stages: ["refine/write"] })).text()).toContain("Rejected");

  const capped = await rig.client.start("endless", null, { tokenBudget: 100 });
  const error = await capped.result().catch((error) => error);
  expect(error.code).toBe("budget_exceeded");
  expect(error.usage.input + error.usage.output).toBeGreaterThanOrEqual(100);

  const before = rig.sim.ledger.length;
  rig.sim.next("One.", { chunks: ["T", "wo."], hold: { afterChunks: 1, until: latch() } });
  const cancelled = await rig.client.start("endless", null);
  await until(() => rig.sim.ledger.length === before + 2);
  await cancelled.cancel();
  await expect(cancelled.result()).rejects.toMatchObject({ code: "cancelled" });
  await expect.poll(() => rig.sim.ledger.slice(before).map(({ status }) => status)).toEqual(["completed", "cancelled"]);
});

test("a mistake in a loop is refused where it is written", () => {
  const { loop } = counting();
  expect(() => loop({ maxRounds: 1_001 })).toThrow(/"maxRounds" must be a whole number from 1 to 1000/);
  expect(() => loop({ maxRounds: undefined })).toThrow(/"maxRounds"/);
  expect(() => loop({ until: undefined })).toThrow(/"until" must be a function/);
  expect(() => loop({ onMaxRounds: "first" })).toThrow(/"onMaxRounds"/);
});
