import { approvalStage, llmStage, mapStage, openai, pipelineStage, stage, tool } from "restage";
import type { Run } from "restage/client";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { latch, numbered, ofKind, until, watch } from "../support/watch.js";
import { any, calls, declined, define } from "./scenario.js";

/** A stage that fails as soon as `ready` holds. */
const failsWhen = (ready: () => unknown) =>
  stage("vital", {
    async run() {
      await until(ready);
      throw declined();
    },
  });

function watchStages(run: Run) {
  const watcher = watch(run.events());
  const endOf = (id: string) => ofKind(watcher.events, "stage:end").find(({ stageId }) => stageId === id)?.status;
  const asked = () => ofKind(watcher.events, "stage:approval-requested").length;
  return { ...watcher, endOf, asked };
}

/** A child with an open question beside two stages in a row, of which the first lasts until `finish`. */
function busyChild(done: string[], finish: Promise<void>) {
  const first = stage("first", {
    async run() {
      done.push("first began");
      await finish;
      done.push("first ended");
    },
  });
  const second = stage("second", { needs: { first }, run: () => done.push("second") });
  return { second, ok: approvalStage("ok", { question: "Go on?", answer: z.boolean() }) };
}

test("once the output is lost, a map starts no more items and lets its calls in flight finish", async ({ rig }) => {
  const finish = latch();
  rig.sim.reply({ text: "A summary.", holdQueued: finish });
  const child = define("child", llmStage("summary", { model: openai("m"), prompt: "Sum up." }));
  const each = mapStage("each", { items: () => numbered(80), pipeline: child, concurrency: 3 });
  await rig.serve([define("p", { each, vital: failsWhen(() => rig.sim.ledger.length === 3) })]);
  const run = await rig.client.start("p", null);
  const { endOf } = watchStages(run);
  await until(() => endOf("vital"));
  finish.release();

  const error = await run.result().catch((error) => error);
  expect(rig.sim.ledger.map(({ status }) => status)).toEqual(["completed", "completed", "completed"]);
  expect(error).toMatchObject({ stage: "vital", code: "declined", stages: { each: { status: "skipped" } } });
});

test("once the output is lost, no tool call, round or retry starts", async ({ rig }) => {
  const finish = latch();
  const done: string[] = [];
  const noting = (name: string) => async () => {
    done.push(name);
    await finish;
    return "Done.";
  };
  const tools = ["refund", "lookup"].map((name) =>
    tool(name, { description: "A tool.", input: z.object({}), run: noting(name) }),
  );
  const agent = (id: string) => llmStage(id, { model: openai("m"), prompt: id, tools });
  rig.sim.reply(({ user, toolResults }) => {
    if (toolResults.length > 0) return "Done.";
    return user === "thinking" ? { ...calls("refund", {}), holdQueued: finish } : calls("lookup", {});
  });
  const flaky = stage("flaky", {
    retry: { initialInterval: 1 },
    run: () => noting("flaky")().then(() => Promise.reject(new Error("Try again."))),
  });
  const vital = failsWhen(() => rig.sim.ledger.length === 2 && done.length === 2);
  await rig.serve([define("p", { thinking: agent("thinking"), looking: agent("looking"), flaky, vital })]);
  const run = await rig.client.start("p", null);
  const { endOf, done: allEvents } = watchStages(run);
  await until(() => endOf("vital"));
  finish.release();

  await expect.soft(run.result()).rejects.toMatchObject({ stage: "vital", code: "declined" });
  expect.soft(done.sort()).toEqual(["flaky", "lookup"]);
  expect.soft(rig.sim.ledger.map(({ status }) => status)).toEqual(["completed", "completed"]);
  expect(ofKind(await allEvents, "stage:tool-result")).toContainEqual(
    expect.objectContaining({ tool: "lookup", result: "Done." }),
  );
  expect(["thinking", "looking", "flaky"].map(endOf)).toEqual(["skipped", "skipped", "skipped"]);
});

test("once the output is lost, open questions are dropped and a child starts no further stage", async ({ rig }) => {
  const [fail, finish] = [{ now: false }, latch()];
  const done: string[] = [];
  const sub = pipelineStage("sub", { pipeline: define("child", busyChild(done, finish)), input: () => null });
  const own = approvalStage("own", { question: "Go on?", answer: z.boolean() });
  const refund = tool("refund", { description: "", input: z.object({}), approval: true, run: () => done.push("paid") });
  const assist = llmStage("assist", { model: openai("m"), prompt: "Help.", tools: [refund] });
  await rig.serve([define("p", { sub, own, assist, vital: failsWhen(() => fail.now) })]);
  const run = await rig.client.start("p", null);
  const { endOf, asked, done: allEvents } = watchStages(run);
  await until(() => asked() === 3 && done.length === 1);
  fail.now = true;

  try {
    await expect.poll(() => ["own", "assist", "sub/ok"].map(endOf)).toEqual(["skipped", "skipped", "skipped"]);
    expect((await run.status()).waiting).toEqual([]);
  } finally {
    finish.release();
  }
  await expect(run.result()).rejects.toMatchObject({ stage: "vital", code: "declined" });
  await allEvents;
  expect(done).toEqual(["first began", "first ended"]);
  expect(["sub/first", "sub/second", "sub"].map(endOf)).toEqual(["completed", "skipped", "skipped"]);
});

test("after a failed item, a map's other running items stop in the same way", async ({ rig }) => {
  const [fail, finish] = [latch(), latch()];
  const done: string[] = [];
  const vet = stage("vet", {
    needs: { any },
    async run({ any: item }) {
      if (item === "good") return;
      await fail;
      throw declined();
    },
  });
  const work = pipelineStage("work", {
    needs: { vet },
    pipeline: define("work", busyChild(done, finish)),
    input: () => null,
  });
  await rig.serve([define("p", mapStage("each", { items: () => ["good", "bad"], pipeline: define("item", work) }))]);
  const run = await rig.client.start("p", null);
  const { endOf, asked } = watchStages(run);
  await until(() => asked() === 1 && done.length === 1);
  fail.release();

  try {
    await expect.poll(() => endOf("each[0]/work/ok")).toBe("skipped");
  } finally {
    finish.release();
  }
  await expect(run.result()).rejects.toMatchObject({ code: "declined" });
  expect(done).toEqual(["first began", "first ended"]);
});
