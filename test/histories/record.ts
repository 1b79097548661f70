// npx tsx test/histories/record.ts FOLDER
// Saves histories, with the events that they read as. Add a folder when the format changes, and never edit an old one.

import { randomUUID } from "node:crypto";
import { collect, latch, watch } from "../support/watch.js";
import * as pipelines from "./pipelines.js";
import { startRecording } from "./recording.js";

const { client, sim, serve, save } = await startRecording(Object.values(pipelines));
sim.reply(({ model, user, round }) => {
  if (model === "broke") return { httpError: { status: 429, code: "insufficient_quota" } };
  if (user === "busy" && round === 1) return { toolCalls: Array(140).fill({ name: "look", arguments: {} }) };
  if (user === "sorted") return "Not JSON.";
  if (user === "agent" && round === 1)
    return { toolCalls: ["look", "refund", "ghost"].map((name) => ({ name, arguments: {} })) };
  return user.startsWith("sorted") ? { json: { n: 1 } } : { chunks: ["One, ", "two."] };
});

/** A run that has got half of its answer. */
async function halfWay(id) {
  const rest = latch();
  sim.next({ chunks: ["One, ", "two."], hold: { afterChunks: 1, until: rest } });
  const run = await client.start("single", "", { id, live: true });
  await watch(run.events()).sees("stage:llm-text-delta");
  return { run, rest };
}

const resumed = await (await serve()).runUntil(halfWay("resumed"));
resumed.rest.release();
await (await serve()).runUntil(async () => {
  await resumed.run.result();
  const run = await client.start("everything", " text ", { id: "everything", live: true, tokenBudget: 1e6 });
  for await (const event of run.events()) {
    if (event.kind === "stage:approval-requested" && event.stageId !== "late") await run.answer(event.approvalId, true);
  }
  const { run: cancelled } = await halfWay("cancelled");
  await cancelled.cancel();
  await collect(cancelled.events());
  await (await resumed.run.rerun({ id: "rerun" })).result();
  sim.next({ refusal: "No." });
  await collect((await client.start("single", "", { id: "failed" })).events());
  await (await client.start("gated", "t".repeat(15_000), { id: "gated" })).result();
  await collect((await client.start("spender", "", { id: "spent", tokenBudget: 10 })).events());
  await collect((await client.start("doomed", "", { id: "doomed" })).events());
  await (await run.rerun({ id: "rerun-from", from: "few[1]" })).cancel();
  await collect(client.get("rerun-from").events());

  const reset = await halfWay("reset");
  const { events } = await client.temporal.workflow.getHandle("reset").fetchHistory();
  await client.temporal.workflowService.resetWorkflowExecution({
    namespace: "default",
    workflowExecution: { workflowId: "reset" },
    workflowTaskFinishEventId: events.find((event) => event.workflowTaskCompletedEventAttributes).eventId,
    reason: "A saved history",
    requestId: randomUUID(),
  });
  await watch(client.get("reset").events()).sees("stage:llm-resumed");
  reset.rest.release();
  await reset.run.result();

  const flow = await client.start("flow", "", { id: "flow", tags: { tenant: "acme" } });
  await flow.send("inner/paid", 5);
  await collect(flow.events());
  await collect((await flow.rerun({ id: "flow-again" })).events());
  await watch((await client.start("sleeper", "", { id: "sleeper" })).events()).sees("stage:event-awaited");

  const asking = await client.start("asking", "", { id: "asking" });
  await watch(asking.events()).sees("stage:approval-requested", 2);
  await asking.answer("ok", "maybe").catch(() => {});
  await halfWay("open");
});

await save((id) => !/\/|^restage:/.test(id));
