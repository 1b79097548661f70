import { globSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { Client } from "@temporalio/client";
import { historyFromJSON } from "@temporalio/common/proto-utils";
import proto from "@temporalio/proto";
import { Worker } from "@temporalio/worker";
import { connect, folderStorage } from "restage/client";
import { workflowBundle } from "restage/worker";
import { afterAll, describe, expect, test } from "vitest";
import { collect } from "../support/watch.js";

const { History } = proto.temporal.api.history.v1;
const folders = readdirSync(import.meta.dirname).filter((name) => name.startsWith("format-"));
const byStage = (events) => events.toSorted((a, b) => (a.stageId ?? "").localeCompare(b.stageId ?? ""));

test("there are saved histories", () => expect(folders).toContain("format-1"));

describe.each(folders)("histories saved in %s", (name) => {
  const folder = join(import.meta.dirname, name);
  const saved = JSON.parse(gunzipSync(readFileSync(join(folder, "runs.json.gz"))).toString());
  const payloads = mkdtempSync(join(tmpdir(), "restage-test-"));
  afterAll(() => rmSync(payloads, { recursive: true }));
  for (const file of globSync("*", { cwd: join(folder, "payloads") })) {
    const bytes = readFileSync(join(folder, "payloads", file));
    writeFileSync(join(payloads, basename(file, ".gz")), file.endsWith(".gz") ? gunzipSync(bytes) : bytes);
  }
  const dataConverter = { externalStorage: folderStorage(payloads) };
  const historyOf = (workflowId) =>
    History.decode(History.encode(historyFromJSON(saved.histories[workflowId])).finish());

  test("replay", async () => {
    const histories = Object.keys(saved.histories).map((key) => ({
      workflowId: key.replace(/#[\da-f-]{36}$/, ""),
      history: historyOf(key),
    }));
    const results = await collect(Worker.runReplayHistories({ workflowBundle, dataConverter }, histories));
    expect(results.map(({ workflowId, error }) => [workflowId, error])).toEqual(
      histories.map(({ workflowId }) => [workflowId, undefined]),
    );
  });

  test.each(Object.keys(saved.events))("read as the same events: %s", async (id) => {
    // No server imports a history, so this connection answers from the file.
    const workflowService = {
      getWorkflowExecutionHistory: async ({ execution }) => ({ history: historyOf(execution.workflowId) }),
      describeWorkflowExecution: async ({ execution }) => ({
        workflowExecutionInfo: {
          execution: { ...execution, runId: "saved" },
          type: { name: "" },
          status: 2,
          startTime: {},
          historyLength: { toNumber: () => 0 },
        },
      }),
    };
    const connection = { workflowService, plugins: [], withAbortSignal: (_, call) => call() };
    const client = await connect({ client: new Client({ connection, dataConverter }) });
    expect(byStage(await collect(client.get(id).events({ follow: false })))).toEqual(byStage(saved.events[id]));
  });
});
