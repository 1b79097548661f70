import { approvalStage, input, llmStage, openai, optional, pipeline, pipelineStage, stage, tool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, ofKind, watch } from "../support/watch.js";

const FILE = new URL("../engine/fixtures/pipelines.mjs", import.meta.url);
const any = input(z.any());
const define = (id, output, version = "1") => pipeline(id, { version, input: any, output });
const answer = z.object({ amount: z.number().max(100) });
const limit = approvalStage("limit", { needs: { any }, question: ({ any }) => ({ customer: any }), answer });

test("an approval shows what waits, holds no activity, and takes only an answer that fits", async ({ rig }) => {
  await rig.serve([define("p", limit)]);
  const run = await rig.client.start("p", "c1");
  const watcher = watch(run.events());
  await watcher.sees("stage:approval-requested");

  const [{ approvalId }] = ofKind(watcher.events, "stage:approval-requested");
  expect((await run.status()).waiting).toEqual([{ approvalId, stageId: "limit", question: { customer: "c1" } }]);
  await expect.poll(() => rig.client.list({ waiting: true })).toMatchObject([{ id: run.id, waiting: [approvalId] }]);
  expect((await rig.client.temporal.workflow.getHandle(run.id).describe()).raw.pendingActivities).toEqual([]);
  await expect(run.answer("limit", { amount: 500 })).rejects.toThrow(/Invalid answer to "limit#\w+": amount/);
  await expect(run.answer("other", true)).rejects.toThrow(/"other" is not waiting.*Waiting: "limit#\w+"/);
  await run.answer("limit", { amount: 5 });

  expect((await run.result()).output).toEqual({ amount: 5 });
  expect(ofKind(await watcher.done, "stage:approval-answered").map(({ outcome }) => outcome)).toEqual([
    "invalid",
    "accepted",
  ]);
  await expect(run.answer("limit", { amount: 6 })).rejects.toMatchObject({ code: "not_waiting" });
  expect((await (await run.rerun()).result()).stages.limit.reused).toBe(true);
});

test("any Temporal client can answer with a signal, even while no worker is up", async ({ rig }) => {
  const worker = await rig.serve([define("p", limit)]);
  const run = await rig.client.start("p", "c1");
  await watch(run.events()).sees("stage:approval-requested");
  await worker.stop();
  for (const amount of [500, 1, 2]) {
    await rig.client.temporal.workflow.getHandle(run.id).signal("restage:answer", "limit", { amount });
  }
  await rig.serve([define("p", limit)]);
  expect((await run.result()).output).toEqual({ amount: 1 });
});

test("an approval in a child is answered through its parent", async ({ rig }) => {
  await rig.serve([define("p", pipelineStage("sub", { pipeline: define("child", limit), input: () => "c2" }))]);
  const run = await rig.client.start("p", null);
  for await (const event of run.events()) {
    if (event.kind !== "stage:approval-requested") continue;
    expect((await run.status()).waiting).toMatchObject([{ approvalId: event.approvalId, stageId: "sub/limit" }]);
    await run.answer(event.approvalId, { amount: 7 });
  }
  expect((await run.result()).output).toEqual({ amount: 7 });
});

test("a timeout fails an approval stage, and denies a tool call", async ({ rig }) => {
  const late = approvalStage("late", { question: "Well?", answer, timeout: 50 });
  const erase = tool("erase", {
    description: "",
    input: z.object({}),
    approval: true,
    approvalTimeout: 50,
    run: () => "gone",
  });
  await rig.serve([
    define("p", { late: optional(late), act: llmStage("act", { model: openai("m"), prompt: "Go.", tools: [erase] }) }),
  ]);

  expect((await (await rig.client.start("p", null)).result()).stages.late.error.code).toBe("approval_timeout");
  expect(rig.sim.ledger[1].request.toolResults[0].output).toMatch(/Nobody approved/);
});

test("a run that waits can be cancelled", async ({ rig }) => {
  await rig.serve([define("p", limit)]);
  const run = await rig.client.start("p", "c1");
  await watch(run.events()).sees("stage:approval-requested");
  await run.cancel();
  await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
  expect((await run.status()).waiting).toEqual([]);
});

test("two tools wait through a restart: the approved one runs once, the denied one never", async ({ rig }) => {
  const calls = ["refund", "erase"].map((name) => ({ name, arguments: {} }));
  rig.sim.next({ toolCalls: calls }, "Done.");
  const worker = await rig.spawn(FILE);
  const run = await rig.client.start("agent", { topic: "bees" });
  await watch(run.events()).sees("stage:approval-requested", 2);
  await worker.kill();
  await rig.spawn(FILE);

  const { waiting } = await run.status();
  const idOf = (name) => waiting.find(({ question }) => question.tool === name).approvalId;
  await expect(run.answer(idOf("erase"), "no")).rejects.toMatchObject({ code: "invalid_answer" });
  await run.answer(idOf("erase"), { approved: false, reason: "Too risky." });
  await run.answer(idOf("refund"), true);
  await expect(run.answer(idOf("refund"), true)).rejects.toMatchObject({ code: "not_waiting" });

  expect((await run.result()).output).toBe("Done.");
  expect(rig.effects()).toEqual(["refund"]);
  expect(rig.sim.ledger[1].request.toolResults.map(({ output }) => output)).toEqual([
    "refund done",
    expect.stringContaining("Too risky."),
  ]);
});

test("a parked run stays on its version through a deploy, and says which one it waits for", async ({ rig }) => {
  const after = (id, result) => stage(id, { local: true, needs: { limit }, run: () => result });
  const v1 = define("p", after("pay", "old"), "9");
  const v2 = define("p", { renamed: after("settle", "new"), added: stage("added", { run: () => 1 }) }, "10");
  const first = await rig.serve([v1]);
  const run = await rig.client.start("p", "c1");
  const watcher = watch(run.events());
  await watcher.sees("stage:approval-requested");
  await first.stop();

  const second = await rig.serve([v2]);
  await rig.client.temporal.workflow.getHandle(run.id).signal("restage:answer", "limit", { amount: 1 });
  await watcher.sees("stage:warning");
  expect(ofKind(watcher.events, "stage:warning")[0].message).toMatch(
    /has "p" version 9 with stage "limit".*serves "p" version 10/,
  );
  await second.stop();

  await rig.serve([v2, v1]);
  expect(await run.result()).toMatchObject({ output: "old", stages: { limit: { attempts: 1 } } });
  expect((await rig.client.describe("p")).version).toBe("10");
  expect(ofKind(await collect(run.events()), "stage:retry")).toEqual([]);
});

test("a run whose stage was renamed under it says so", async ({ rig }) => {
  const version = (id) => define("p", stage(id, { needs: { limit }, run: () => 1 }));
  const first = await rig.serve([version("pay")]);
  const run = await rig.client.start("p", "c1");
  const watcher = watch(run.events());
  await watcher.sees("stage:approval-requested");
  await first.stop();

  await rig.serve([version("settle")]);
  await run.answer("limit", { amount: 1 });
  await watcher.sees("stage:warning");
  expect(ofKind(watcher.events, "stage:warning")[0].message).toContain('had stage "pay" when this run began');
  await run.cancel();
  await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
});

test("in a rolling deploy each run finds the worker that has its version", async ({ rig }) => {
  const versions = ["1", "2"].map((version) => {
    const first = stage("first", { retry: { maximumAttempts: 1 }, run: () => version });
    return define(
      "p",
      stage("second", { local: true, needs: { first }, run: (needs) => needs.first + version }),
      version,
    );
  });
  for (const version of versions) await rig.serve([version]);
  const runs = await Promise.all([0, 1, 0, 1, 0, 1].map((n) => rig.client.start(versions[n], null)));
  const results = await Promise.all(runs.map((run) => run.result()));
  expect(results.map(({ output }) => output)).toEqual(["11", "22", "11", "22", "11", "22"]);
});
