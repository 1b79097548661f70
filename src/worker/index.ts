import { mkdir } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { NativeConnection, Worker, type WorkerOptions, type WorkerPlugin } from "@temporalio/worker";
import { Catalogue } from "../../activities/catalogue.js";
import { createActivities } from "../../activities/index.js";
import { Leases } from "../../activities/lease/leases.js";
import { StandbyBeats } from "../../activities/lease/standby.js";
import { McpConnections } from "../../activities/mcp/connections.js";
import { Lines } from "../../activities/rate-limits/lines.js";
import type { Pipeline } from "../pipeline/definition.js";
import { withoutWatchdog } from "../temporal/sdk-internals.js";
import {
  folderOf,
  payloadLimitOf,
  taskQueueOf,
  temporalSettings,
  unreachable,
  withStorage,
} from "../temporal/settings.js";
import { checkSdkCopy } from "./check-sdk-copy.js";

export interface RestageWorkerOptions extends Partial<Omit<WorkerOptions, "workflowsPath" | "workflowBundle">> {
  /** List a pipeline once for each version that open runs still use. New runs get the highest. */
  pipelines: readonly Pipeline[];
  /** Without `connection`. Default: `TEMPORAL_ADDRESS`, the profile's, or `127.0.0.1:7233`. */
  address?: string;
  /** A profile of Temporal's configuration file. */
  profile?: string;
}

/** Model calls mostly wait, so Temporal's default of 100 is far too few. */
const ACTIVITY_SLOTS = 2_000;

const built = (file: string): string => fileURLToPath(new URL(`../../${file}`, import.meta.url));

/** The built workflow, for `Worker.runReplayHistory`. */
export const workflowBundle = { codePath: built("workflow-bundle.js") };

const workflowSource = {
  workflowsPath: built("workflows/index.js"),
  bundlerOptions: { preloadModules: [built("workflows/preload.js")] },
};

/** A Temporal worker that serves some pipelines. Call `run()` on it; SIGTERM makes it hand its calls over and stop. */
export async function createWorker(options: RestageWorkerOptions): Promise<Worker> {
  checkSdkCopy(options.connection);
  const { pipelines, address, profile, ...given } = options;
  const catalogue = new Catalogue(pipelines);
  const taken = new Set(["default", ...catalogue.activityTypes()]);
  const clash = Object.keys(given.activities ?? {}).find((name) => taken.has(name));
  if (clash) throw new TypeError(`The activity "${clash}" has the name of a stage or tool. Rename one.`);

  const dataConverter = withStorage(given.dataConverter);
  const dir = folderOf(dataConverter)?.dir;
  if (dir) await mkdir(dir, { recursive: true, mode: 0o700 });
  const settings = temporalSettings({ address, profile });
  const leases = new Leases(new StandbyBeats(given.connection ? undefined : settings.connection));
  const mcp = new McpConnections();
  const own = createActivities({
    leases,
    mcp,
    lines: new Lines(Math.floor((given.maxConcurrentActivityTaskExecutions ?? ACTIVITY_SLOTS) / 4)),
    catalogue,
    payloadLimit: payloadLimitOf(dataConverter),
    payloadDir: dir && resolve(dir),
    simulated: Boolean(process.env.RESTAGE_SIMULATOR_URL),
  });
  // These are compiled into the workflow, which then takes some seconds to bundle.
  const mustBundle =
    dataConverter.payloadConverterPath ??
    dataConverter.failureConverterPath ??
    given.interceptors?.workflowModules?.length ??
    given.plugins?.length;

  const connection =
    given.connection ??
    (await NativeConnection.connect(settings.connection).catch((cause: unknown) => {
      throw unreachable(settings.connection.address, cause);
    }));
  const cleanUp: WorkerPlugin = {
    name: "restage",
    runWorker: (worker, next) =>
      next(worker).finally(async () => {
        await Promise.all([leases.close(), mcp.close()]);
        if (!given.connection) await connection.close();
      }),
  };

  return withoutWatchdog(Worker).create({
    namespace: settings.namespace,
    // How long a run's next task waits for the worker that last had it, which may be dead.
    stickyQueueScheduleToStartTimeout: "1s",
    // A paused worker's open polls still take tasks, and each such task costs a timeout. Temporal's default is 10.
    maxConcurrentActivityTaskPolls: 3,
    // Activities space their own heartbeats.
    maxHeartbeatThrottleInterval: 500,
    ...(given.tuner ? {} : { maxConcurrentActivityTaskExecutions: ACTIVITY_SLOTS }),
    ...(mustBundle ? workflowSource : { workflowBundle }),
    ...given,
    connection,
    dataConverter,
    taskQueue: taskQueueOf(given.taskQueue),
    activities: { ...given.activities, ...own },
    plugins: [...(given.plugins ?? []), cleanUp],
  });
}
