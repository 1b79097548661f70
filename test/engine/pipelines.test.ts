import { input, llmStage, openai, optional, pipeline, StageError, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, latch, ofKind, until } from "../support/watch.js";

const text = input(z.object({ text: z.string() }));
const define = (output) => pipeline("p", { version: "1", input: text, output });
const quickly = { initialInterval: 1 };

async function start(rig, output, given: unknown = { text: "hi" }) {
  const p = define(output);
  await rig.serve([p]);
  return rig.client.start(p, given);
}

const ends = async (run) =>
  Object.fromEntries(ofKind(await collect(run.events()), "stage:end").map((end) => [end.stageId, end.status]));

test("independent stages run at once, and each is sent only what it names", async ({ rig }) => {
  const [left, right] = [latch(), latch()];
  const meet = (id, own, other) =>
    stage(id, {
      needs: { text },
      async run({ text }) {
        own.release();
        await other;
        return `${id} ${text.text}`;
      },
    });
  const joined = stage("join", {
    needs: { a: meet("a", left, right), b: meet("b", right, left) },
    run: (needs) => needs,
  });
  const run = await start(rig, { joined, nothing: stage("nothing", { run() {} }) });

  expect(await run.result()).toMatchObject({ output: { joined: { a: "a hi", b: "b hi" }, nothing: null } });
  const types = (await rig.history(run.id)).map((e) => e.activityTaskScheduledEventAttributes?.activityType.name);
  expect(types.filter(Boolean).sort()).toEqual(["a", "b", "join", "nothing"]);
});

test("five parallel stages share a 900 KB input, and stages may be named plan or default", async ({ rig }) => {
  const ids = ["plan", "default", "constructor", "1", "étape cinq"];
  const stages = ids.map((id) => [id, stage(id, { needs: { text }, run: ({ text }) => text.text.length })]);
  const run = await start(rig, Object.fromEntries(stages), { text: "x".repeat(900_000) });
  expect(Object.values((await run.result()).output)).toEqual(ids.map(() => 900_000));
});

test("a chain of local stages with large results stays under the size of a workflow task", async ({ rig }) => {
  let last = stage("s0", { local: true, run: () => "x".repeat(900_000) });
  for (let n = 1; n < 30; n++) {
    last = stage(`s${n}`, { local: true, needs: { last }, run: (needs) => needs.last.slice(0, 200_000) });
  }
  expect((await (await start(rig, last)).result()).output).toHaveLength(200_000);
});

test("a skipped stage skips what requires it, and an optional need is undefined", async ({ rig }) => {
  const never = stage("never", { when: () => false, run: () => 1 });
  const after = stage("after", { needs: { never }, run: () => 2 });
  const broken = stage("broken", { run: () => Promise.reject(new StageError("no")) });
  const needs = { after: optional(after), broken: optional(broken) };
  const run = await start(rig, stage("last", { needs, run: (given) => Object.keys(given) }));

  expect((await run.result()).output).toEqual([]);
  expect(await ends(run)).toEqual({ never: "skipped", after: "skipped", broken: "failed", last: "completed" });
  expect(ofKind(await collect(run.events()), "stage:start")).toHaveLength(4);
});

test("a run whose required output is skipped completes with null", async ({ rig }) => {
  const run = await start(rig, { a: llmStage("a", { when: () => false, model: openai("m"), prompt: "hi" }) });
  expect((await run.result()).output).toBeNull();
  expect((await collect(run.events())).at(-1)).toMatchObject({ status: "completed", output: "null" });
  expect(rig.sim.requests).toEqual([]);
});

test("after a failure nothing new starts, and running stages finish", async ({ rig }) => {
  const failed = latch();
  const slow = stage("slow", { run: () => failed.then(() => 1) });
  const cause = new RangeError("deep down");
  const bad = stage("bad", { run: () => Promise.reject(new StageError("No such plan.", { code: "no_plan", cause })) });
  const run = await start(rig, { bad, next: stage("next", { needs: { slow }, run: () => 2 }) });
  await until(async () => (await run.status()).stages.bad?.status === "failed");
  failed.release();

  await expect(run.result()).rejects.toMatchObject({
    name: "StageError",
    message: 'Stage "bad" failed (no_plan): No such plan.',
    stage: "bad",
    code: "no_plan",
    cause: { message: "deep down", type: "RangeError" },
  });
  expect(await ends(run)).toEqual({ bad: "failed", slow: "completed", next: "skipped" });
});

for (const local of [false, true]) {
  test(`a stage that throws is retried by its policy, with one idempotency key (local: ${local})`, async ({ rig }) => {
    const seen = [];
    const flaky = stage("flaky", {
      local,
      retry: { ...quickly, maximumAttempts: 4 },
      run(_, { attempt, idempotencyKey }) {
        seen.push([attempt, idempotencyKey]);
        throw new Error("not yet");
      },
    });
    const run = await start(rig, flaky);
    await expect(run.result()).rejects.toThrow('Stage "flaky" failed after 4 attempts (error): not yet');
    expect(seen).toEqual([1, 2, 3, 4].map((attempt) => [attempt, seen[0][1]]));
    expect(ofKind(await collect(run.events()), "stage:retry").map(({ attempt }) => attempt)).toEqual([1, 2, 3]);
  });
}

test("nonRetryableErrorTypes ends the retries", async ({ rig }) => {
  const retry = { nonRetryableErrorTypes: ["RangeError"] };
  const run = await start(rig, stage("s", { retry, run: () => "x".repeat(-1) }));
  await expect(run.result()).rejects.toMatchObject({ stages: { s: { attempts: 1 } } });
});

test("a stage that overruns is aborted and fails with timeout", async ({ rig }) => {
  const signals = [];
  const stuck = stage("stuck", {
    startToCloseTimeout: 50,
    retry: { ...quickly, maximumAttempts: 2 },
    run: (_, { signal }) => new Promise(() => signals.push(signal)),
  });
  await expect((await start(rig, stuck)).result()).rejects.toMatchObject({ code: "timeout" });
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
});

test("a local stage writes neither its input nor an activity to history", async ({ rig }) => {
  const run = await start(rig, stage("n", { local: true, needs: { text }, run: ({ text }) => text.text.length }));
  expect((await run.result()).output).toBe(2);
  expect((await rig.history(run.id)).filter((event) => event.activityTaskScheduledEventAttributes)).toEqual([]);
  expect(await ends(run)).toEqual({ n: "completed" });
});

test("a value that is not JSON fails its stage once, with the path", async ({ rig }) => {
  const cycle = { inner: {} };
  cycle.inner.back = cycle;
  const values = { date: { at: new Date() }, big: { rows: [{ id: 1n }] }, cycle };
  let runs = 0;
  const stages = Object.entries(values).map(([id, value]) => [id, optional(stage(id, { run: () => ++runs && value }))]);
  const { stages: reports } = await (await start(rig, Object.fromEntries(stages))).result();

  expect(reports.date.error).toMatchObject({
    code: "not_json",
    message: expect.stringContaining("output.at is a Date"),
  });
  expect(reports.big.error.message).toContain("output.rows[0].id is a BigInt");
  expect(reports.cycle.error.message).toContain("output.inner.back is a cycle");
  expect(runs).toBe(3);
});

test("bad input fails the run before any call, with the field's path", async ({ rig }) => {
  const run = await start(rig, llmStage("a", { model: openai("m"), prompt: "hi" }), { text: 5 });
  await expect(run.result()).rejects.toMatchObject({
    code: "invalid_input",
    message: expect.stringMatching(/text: expected string, got 5/),
  });
  expect((await collect(run.events()))[0]).toMatchObject({ kind: "pipeline:start", pipelineVersion: "1" });
  expect(rig.sim.requests).toEqual([]);
});

test("stages see the input as its schema parsed it, once", async ({ rig }) => {
  const given = input(z.object({ n: z.number().transform((n) => n + 1), tag: z.string().default("none") }));
  const p = pipeline("p", {
    version: "1",
    input: given,
    output: stage("s", { needs: { given }, run: (n) => n.given }),
  });
  await rig.serve([p]);
  expect((await (await rig.client.start(p, { n: 1 })).result()).output).toEqual({ n: 2, tag: "none" });
});

test("an unknown pipeline fails, naming what is served", async ({ rig }) => {
  await rig.serve([define(stage("s", { run: () => 1 }))]);
  const run = await rig.client.start("typo", {});
  await expect(run.result()).rejects.toMatchObject({
    code: "unknown_pipeline",
    message: expect.stringMatching(/"typo".*serves "p" version 1/),
  });
  expect((await collect(run.events())).map(({ kind }) => kind)).toEqual(["pipeline:start", "pipeline:end"]);
});

test("waiting on a queue with no worker says so, and the run finishes once there is one", async ({ rig }) => {
  const messages = [];
  const client = await rig.connect({ onNoWorker: (message) => messages.push(message) });
  const p = define(stage("s", { run: () => 1 }));
  const result = (await client.start(p, { text: "" })).result();
  await until(() => messages.length > 0);
  expect(messages[0]).toMatch(/No worker is polling task queue "test-.*restage worker/);
  await rig.serve([p]);
  expect((await result).output).toBe(1);
});

test("an id gives its run back, and refuses another input", async ({ rig }) => {
  let runs = 0;
  const p = define(stage("s", { run: () => ++runs }));
  await rig.serve([p]);
  const id = `${rig.taskQueue}-run`;
  await (await rig.client.start(p, { text: "a", extra: 1 }, { id })).result();

  expect((await (await rig.client.start("p", { extra: 1, text: "a" }, { id })).result()).output).toBe(1);
  await expect(rig.client.start(p, { text: "b" }, { id })).rejects.toThrow(/already exists with another input/);
  await expect(rig.client.get("nothing").result()).rejects.toThrow(/There is no run "nothing"/);
  await expect.poll(() => rig.client.list()).toMatchObject([{ id, pipeline: "p", state: "completed" }]);
});
