import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, Connection, type WorkflowClient } from "@temporalio/client";
import { tsToMs } from "@temporalio/common";
import type { temporal } from "@temporalio/proto";
import { execa } from "execa";
import { startTemporal } from "restage/testing";
import { freePort } from "../../src/testing/free-port.js";
import { startCountingProxy } from "./counting-proxy.js";
import { inRepository } from "./programs.js";
import { until } from "./waiting.js";

type HistoryEvent = temporal.api.history.v1.IHistoryEvent;

/** The server that keeps a contender's runs. */
export interface Engine {
  env: Record<string, string>;
  /** Tells the server of the first worker. */
  register?(): Promise<void>;
  historyLength?(runId: string): Promise<number>;
  /** The method of every request so far, where they are counted. */
  requests?: readonly string[];
  /** The events since then of every workflow, also of those that the client did not start. */
  eventsSince?(at: number): Promise<HistoryEvent[]>;
  close(): Promise<void>;
}

const HOST = "127.0.0.1";

async function eventsSince(workflow: WorkflowClient, at: number): Promise<HistoryEvent[]> {
  const events: HistoryEvent[] = [];
  for await (const { workflowId, runId } of workflow.list()) {
    const history = await workflow.getHandle(workflowId, runId).fetchHistory();
    events.push(...(history.events ?? []));
  }
  return events.filter(({ eventTime }) => tsToMs(eventTime) >= at);
}

/** The same server, with the same settings, for every contender that runs on Temporal. */
export async function startTemporalEngine(counted = false): Promise<Engine> {
  const server = await startTemporal();
  const connection = await Connection.connect({ address: server.address });
  const { workflow } = new Client({ connection });
  const proxy = counted ? await startCountingProxy(server.address) : undefined;
  return {
    env: { TEMPORAL_ADDRESS: (proxy ?? server).address },
    requests: proxy?.methods,
    eventsSince: (at) => eventsSince(workflow, at),
    historyLength: async (runId) => (await workflow.getHandle(runId).describe()).historyLength,
    async close() {
      proxy?.close();
      await connection.close();
      await server.close();
    },
  };
}

export async function startRestateEngine(): Promise<Engine> {
  const freeAddress = async (): Promise<string> => `${HOST}:${await freePort()}`;
  const [node, admin, ingress, service] = [
    await freeAddress(),
    await freeAddress(),
    await freeAddress(),
    await freeAddress(),
  ];
  const dir = await mkdtemp(join(tmpdir(), "restage-bench-"));
  const build = `@restatedev/restate-server-${process.platform}-${process.arch}`;
  const server = execa(inRepository(`bench/peers/node_modules/${build}/bin/restate-server`), ["--base-dir", dir], {
    env: {
      RESTATE_DISABLE_TELEMETRY: "true",
      RESTATE_LISTEN_MODE: "tcp",
      RESTATE_BIND_IP: HOST,
      RESTATE_BIND_ADDRESS: node,
      RESTATE_ADVERTISED_ADDRESS: `http://${node}`,
      RESTATE_ADMIN__BIND_ADDRESS: admin,
      RESTATE_INGRESS__BIND_ADDRESS: ingress,
      // Its default of 24 is meant for more cores.
      RESTATE_DEFAULT_NUM_PARTITIONS: "4",
      RESTATE_DEFAULT_RETRY_POLICY__INITIAL_INTERVAL: "50ms",
      RESTATE_DEFAULT_RETRY_POLICY__MAX_INTERVAL: "1s",
      // octocrab makes the release check, which is meant to fail: see loopback-only.ts.
      RESTATE_LOG_FILTER: "error,octocrab=off",
    },
    stdio: ["ignore", "ignore", "inherit"],
    reject: false,
  });
  const accepts = (): Promise<boolean> =>
    fetch(`http://${admin}/deployments`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ uri: `http://${service}` }),
    }).then(
      ({ ok }) => ok,
      () => false,
    );
  return {
    env: { BENCH_INGRESS: `http://${ingress}`, BENCH_SERVICE: `http://${service}` },
    register: () => until("Restate to accept its service", accepts),
    async close() {
      server.kill("SIGKILL");
      await server;
      await rm(dir, { recursive: true, force: true });
    },
  };
}
