// npx tsx test/histories/record.ts FOLDER
// Saves histories, with the events that they read as. Add a folder when the format changes, and never edit an old one.

import { cpSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { historyToJSON } from "@temporalio/common/proto-utils";
import { connect, folderStorage } from "restage/client";
import { startSimulator, startTemporal } from "restage/testing";
import { createWorker } from "restage/worker";
import { collect, latch, watch } from "../support/watch.js";
import { everything, single } from "./pipelines.js";

const folder = process.argv[2];
mkdirSync(folder);
const payloads = mkdtempSync(join(tmpdir(), "restage-payloads-"));
const [server, sim] = await Promise.all([startTemporal(), startSimulator()]);
Object.assign(process.env, { TEMPORAL_ADDRESS: server.address, OPENAI_BASE_URL: sim.url, OPENAI_API_KEY: "none" });
const dataConverter = { externalStorage: folderStorage(payloads) };
const client = await connect({ dataConverter });
const serve = () => createWorker({ pipelines: [everything, single], dataConverter });
sim.reply(({ model, user, round }) => {
  if (model === "broke") return { httpError: { status: 429, code: "insufficient_quota" } };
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
  const run = await client.start(everything, " text ", { id: "everything", live: true, tokenBudget: 1e6 });
  for await (const event of run.events()) {
    if (event.kind === "stage:approval-requested" && event.stageId !== "late") await run.answer(event.approvalId, true);
  }
  const { run: cancelled } = await halfWay("cancelled");
  await cancelled.cancel();
  await collect(cancelled.events());
  await (await resumed.run.rerun({ id: "rerun" })).result();
  sim.next({ refusal: "No." });
  await collect((await client.start("single", "", { id: "failed" })).events());
  await halfWay("open");
});

const roots = ["resumed", "everything", "cancelled", "rerun", "failed", "open"];
const histories = {};
for await (const { workflowId } of client.temporal.workflow.list()) {
  if (/many\[\d+\]/.test(workflowId)) continue;
  const history = JSON.parse(historyToJSON(await client.temporal.workflow.getHandle(workflowId).fetchHistory()));
  histories[workflowId] = history;
}
const events = {};
for (const id of roots) events[id] = await collect(client.get(id).events({ follow: false }));
const withoutMachine = (key, value) => (key === "stackTrace" || key === "identity" ? undefined : value);
writeFileSync(join(folder, "runs.json.gz"), gzipSync(JSON.stringify({ histories, events }, withoutMachine)));
cpSync(payloads, join(folder, "payloads"), { recursive: true });
await Promise.all([client.close(), sim.close(), server.close()]);
