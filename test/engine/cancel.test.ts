import { input, llmStage, mapStage, openai, pipeline, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, latch, numbered, ofKind, until, watch } from "../support/watch.js";

const nothing = input(z.object({}));
const define = (output, id = "p") => pipeline(id, { version: "1", input: nothing, output });
const p = define(llmStage("ask", { model: openai("gpt-5.4"), prompt: "Help." }));
const endless = () => ({ chunks: numbered(20), hold: { afterChunks: 10, until: latch() } });

async function expectCancelled(rig, run, responses = 1) {
  await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
  expect(rig.sim.ledger.map(({ status }) => status)).toEqual(Array(responses).fill("cancelled"));
  expect((await collect(run.events())).at(-1)).toMatchObject({
    kind: "pipeline:end",
    status: "failed",
    output: "null",
  });
}

test("a cancel before the id is saved reaches the provider", async ({ rig }) => {
  const id = latch();
  rig.sim.next({ ...endless(), holdId: id });
  await rig.serve([p]);
  const run = await rig.client.start(p, {});
  await until(() => rig.sim.ledger.length === 1);
  await run.cancel();
  await until(async () =>
    (await rig.history(run.id)).some((event) => event.activityTaskCancelRequestedEventAttributes),
  );
  id.release();
  await expectCancelled(rig, run);
});

test("a cancel while the response is queued reaches the provider", async ({ rig }) => {
  rig.sim.next({ holdQueued: latch() });
  await rig.serve([p]);
  const run = await rig.client.start(p, {});
  await watch(run.events()).sees("stage:llm-response-created");
  await run.cancel();
  await expectCancelled(rig, run);
  expect(ofKind(await collect(run.events()), "stage:retry")).toEqual([]);
});

test("a watcher that leaves changes nothing, and another client's cancel stops the stream", async ({ rig }) => {
  rig.sim.next(endless());
  await rig.serve([p]);
  const first = await rig.connect();
  const run = await first.start(p, {}, { live: true });
  for await (const event of run.events()) if (event.kind === "stage:llm-text-delta") break;
  await first.close();
  await until(() => rig.sim.openStreams === 1);
  expect(rig.sim.ledger).toMatchObject([{ status: "in_progress", cancelRequests: 0 }]);

  await rig.client.get(run.id).cancel();
  await expectCancelled(rig, rig.client.get(run.id));
  await rig.client.get(run.id).cancel();
});

test("a cancel during a backoff ends the wait, and stops a response that was waiting to be resumed", async ({
  rig,
}) => {
  rig.sim.next(endless());
  rig.sim.faults = { dropEvery: 5, httpError: ({ kind }) => (/stream|poll/.test(kind) ? { status: 500 } : undefined) };
  const model = openai("gpt-5.4", { outageMs: 100 });
  await rig.serve([define(llmStage("ask", { model, prompt: "Help.", retry: { initialInterval: "1h" } }))]);
  const run = await rig.client.start("p", {});
  await watch(run.events()).sees("stage:warning");
  await run.cancel();
  await expectCancelled(rig, run);
});

test("a cancel with no worker up reaches the provider once one is back", async ({ rig }) => {
  rig.sim.next(endless());
  const worker = await rig.serve([p]);
  const run = await rig.client.start(p, {});
  await watch(run.events()).sees("stage:llm-response-created");
  await worker.stop();
  await run.cancel();
  expect(rig.sim.ledger[0].status).toBe("in_progress");
  await rig.serve([p]);
  await expectCancelled(rig, run);
});

test("a retry that Temporal starts before the workflow has seen a cancel makes no request", async ({ rig }) => {
  const answer = latch();
  rig.sim.next({ chunks: ["not ", "JSON"], hold: { afterChunks: 1, until: answer } });
  const checked = define(llmStage("ask", { model: openai("gpt-5.4"), prompt: "Help.", output: z.object({}) }));
  const serveWorkflow = () => rig.serve([checked], { enableNonLocalActivities: false });
  const workflowWorker = await serveWorkflow();
  await rig.serve([checked], { workflowBundle: undefined });
  const run = await rig.client.start(checked, {});
  await watch(run.events()).sees("stage:llm-response-created");
  await workflowWorker.stop();
  await run.cancel();
  answer.release();
  await until(async () => /"attempt":2,"sequence"/.test(await rig.historyText(run.id)));
  await serveWorkflow();

  await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
  expect(rig.sim.ledger).toHaveLength(1);
  const events = await collect(run.events());
  expect(ofKind(events, "stage:llm-request")).toHaveLength(1);
  expect(ofKind(events, "stage:error")).toMatchObject([{ code: "cancelled" }]);
});

test("a cancel reaches the responses of every child", async ({ rig }) => {
  rig.sim.reply(endless);
  const map = (id, count, concurrency) =>
    mapStage(id, { items: () => Array(count).fill({}), pipeline: p, concurrency });
  await rig.serve([define({ small: map("small", 5, 2), large: map("large", 150, 3) }, "maps")]);
  const run = await rig.client.start("maps", {});
  await until(() => rig.sim.ledger.length === 5);
  await run.cancel();
  await expectCancelled(rig, run, 5);
});

test("a cancel aborts a stage's own code", async ({ rig }) => {
  const signals = [];
  await rig.serve([define(stage("wait", { run: (_, { signal }) => new Promise(() => signals.push(signal)) }))]);
  const run = await rig.client.start("p", {});
  await until(() => signals.length === 1);
  await run.cancel();
  await expectCancelled(rig, run, 0);
  expect(signals[0].aborted).toBe(true);
});
