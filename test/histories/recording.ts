import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { Client, Connection } from "@temporalio/client";
import { historyToJSON } from "@temporalio/common/proto-utils";
import { connect, folderStorage } from "restage/client";
import { startSimulator, startTemporal } from "restage/testing";
import { createWorker } from "restage/worker";
import { collect } from "../support/watch.js";

/** A server, a simulator and a client. `save` writes every history to the folder that the command line names. */
export async function startRecording(pipelines) {
  const folder = process.argv[2];
  mkdirSync(folder);
  const payloads = mkdtempSync(join(tmpdir(), "restage-payloads-"));
  const [server, sim] = await Promise.all([startTemporal(), startSimulator()]);
  Object.assign(process.env, { TEMPORAL_ADDRESS: server.address, OPENAI_BASE_URL: sim.url, OPENAI_API_KEY: "none" });
  const dataConverter = { externalStorage: folderStorage(payloads) };
  const connection = await Connection.connect({
    address: server.address,
    channelArgs: { "grpc.max_receive_message_length": -1 },
  });
  const client = await connect({ client: new Client({ connection, dataConverter }) });
  const serve = () => createWorker({ pipelines, dataConverter });

  /** `isRead` picks the runs whose events are saved too. */
  async function save(isRead) {
    const histories = {};
    for await (const { workflowId, runId, status } of client.temporal.workflow.list()) {
      if (/many\[\d+\]/.test(workflowId)) continue;
      const history = JSON.parse(
        historyToJSON(await client.temporal.workflow.getHandle(workflowId, runId).fetchHistory()),
      );
      // The list has the newest run of an id first. One that it continued from is saved under the id and a "#".
      if (status.name === "CONTINUED_AS_NEW") histories[`${workflowId}#${runId}`] = history;
      else histories[workflowId] ??= history;
    }
    const events = {};
    for (const id of Object.keys(histories).filter(isRead))
      events[id] = await collect(client.get(id).events({ follow: false }));
    const withoutMachine = (key, value) => (key === "stackTrace" || key === "identity" ? undefined : value);
    writeFileSync(join(folder, "runs.json.gz"), gzipSync(JSON.stringify({ histories, events }, withoutMachine)));
    mkdirSync(join(folder, "payloads"));
    for (const name of readdirSync(payloads)) {
      writeFileSync(join(folder, "payloads", `${name}.gz`), gzipSync(readFileSync(join(payloads, name))));
    }
    await Promise.all([client.close(), connection.close(), sim.close(), server.close()]);
  }
  return { client, sim, serve, save };
}
