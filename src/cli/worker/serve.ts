import { type Logger, Runtime } from "@temporalio/worker";
import { createWorker } from "../../worker/index.js";
import { EXIT } from "../exit-codes.js";
import { interruption, whenAborted } from "../interruption.js";
import { loadPipelines } from "../load-pipelines.js";
import { sizeHeap } from "./size-heap.js";
import { useProxy } from "./use-proxy.js";

interface ServeOptions {
  logger: Logger;
  /** `HOST:PORT` for Prometheus. */
  metrics?: string;
  onImport?(path: string): void;
  onReady(pipelines: string[], taskQueue: string): void;
}

/** Serves the pipelines of `file` until Ctrl-C or SIGTERM, and then hands their calls over. */
export async function serve(file: string, options: ServeOptions): Promise<number> {
  Runtime.install({
    logger: options.logger,
    shutdownSignals: [],
    telemetryOptions: {
      logging: { filter: { core: "WARN" }, forward: {} },
      metrics: options.metrics ? { prometheus: { bindAddress: options.metrics } } : undefined,
    },
  });
  await useProxy();
  const pipelines = await loadPipelines(file, options.onImport);
  // V8 discards Node's compiled modules once a flag changes, so this waits until most have loaded.
  sizeHeap();
  const worker = await createWorker({ pipelines });
  await worker.runUntil(() => {
    const stopped = whenAborted(interruption());
    options.onReady(
      pipelines.map(({ id, version }) => `${id}@${version}`),
      worker.options.taskQueue,
    );
    return stopped;
  });
  return EXIT.ok;
}
