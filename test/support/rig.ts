import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import proto from "@temporalio/proto";
import type { Pipeline } from "restage";
import { type ConnectOptions, connect } from "restage/client";
import { startSimulator } from "restage/testing";
import { createWorker, type RestageWorkerOptions } from "restage/worker";
import { test as base, inject } from "vitest";
import { quietRuntime } from "./quiet-runtime.js";
import { spawnWorker } from "./spawn-worker.js";

async function createRig() {
  const { address } = inject("temporal");
  const taskQueue = `test-${randomUUID()}`;
  const dir = mkdtempSync(join(tmpdir(), "restage-test-"));
  const sim = await startSimulator();
  const env = {
    TEMPORAL_ADDRESS: address,
    RESTAGE_TASK_QUEUE: taskQueue,
    OPENAI_BASE_URL: sim.url,
    OPENAI_API_KEY: "sk-test",
    RIG_DIR: dir,
  };
  const cleanups: (() => unknown)[] = [() => rmSync(dir, { recursive: true, force: true }), () => sim.close()];
  writeFileSync(join(dir, "effects"), "");

  async function another(options: ConnectOptions = {}) {
    const client = await connect({ address, taskQueue, onNoWorker: () => {}, ...options });
    cleanups.push(() => client.close());
    return client;
  }
  const client = await another();

  /** Points this process's models at the simulator. Tests that do this cannot be `concurrent`. */
  function useSimulatorHere() {
    Object.assign(process.env, { OPENAI_BASE_URL: sim.url, OPENAI_API_KEY: env.OPENAI_API_KEY, RIG_DIR: dir });
  }

  return {
    sim,
    client,
    env,
    dir,
    address,
    taskQueue,
    connect: another,
    useSimulatorHere,

    /** A worker process, which can be killed, paused and stopped. */
    async spawn(file: URL | string, extraEnv: Record<string, string> = {}) {
      const worker = await spawnWorker(file, { ...env, ...extraEnv });
      cleanups.push(() => worker.kill());
      return worker;
    },

    /** A worker in this process, for pipelines that the test defines itself. */
    async serve(pipelines: Pipeline[], options: Partial<RestageWorkerOptions> = {}) {
      quietRuntime();
      useSimulatorHere();
      const worker = await createWorker({ pipelines, address, taskQueue, ...options });
      const running = worker.run();
      const stop = async () => {
        if (worker.getState() === "RUNNING") worker.shutdown();
        await running;
      };
      cleanups.push(stop);
      return { stop };
    },

    async history(id: string) {
      return (await client.temporal.workflow.getHandle(id).fetchHistory()).events ?? [];
    },

    /** All that is stored of a run, as text to search. */
    async historyText(id: string) {
      const history = await client.temporal.workflow.getHandle(id).fetchHistory();
      return Buffer.from(proto.temporal.api.history.v1.History.encode(history).finish()).toString();
    },

    /** What fixtures have passed to `effect`. */
    effects: () => readFileSync(join(dir, "effects"), "utf8").split("\n").filter(Boolean),
    /** Lets a fixture's `untilOpened(name)` return. */
    open: (name: string) => writeFileSync(join(dir, name), ""),

    async close() {
      for (const cleanup of cleanups.reverse()) await cleanup();
    },
  };
}

export type Rig = Awaited<ReturnType<typeof createRig>>;

/** `test("…", async ({ rig }) => …)`: a simulator, a task queue and a client, on the shared Temporal server. */
export const test = base.extend<{ rig: Rig }>({
  // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's dependencies from this pattern
  rig: async ({}, use) => {
    const rig = await createRig();
    await use(rig);
    await rig.close();
  },
});
