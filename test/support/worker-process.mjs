// A worker in a process of its own, serving the pipelines that the module named by its argument exports.
import { flushCompileCache } from "node:module";
import { pathToFileURL } from "node:url";
import { DefaultLogger, makeTelemetryFilterString, Runtime } from "@temporalio/worker";
import { isPipeline } from "restage";
import { createWorker } from "restage/worker";

const level = process.env.WORKER_LOG ?? "ERROR";
Runtime.install({
  logger: new DefaultLogger(level),
  telemetryOptions: {
    logging: { filter: makeTelemetryFilterString({ core: level, other: "ERROR" }), forward: {} },
    metrics: process.env.WORKER_METRICS ? { prometheus: { bindAddress: process.env.WORKER_METRICS } } : undefined,
  },
});
const module = await import(pathToFileURL(process.argv[2]).href);
const worker = await createWorker({ pipelines: Object.values(module).filter(isPipeline), ...module.workerOptions });
// Node saves compiled modules at exit, which a killed process never reaches.
flushCompileCache();
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
const running = worker.run();
process.send("ready");
await running;
process.exit(0);
