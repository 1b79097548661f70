import { DefaultLogger, makeTelemetryFilterString, Runtime } from "@temporalio/worker";

let isInstalled = false;

/** Keeps the workers of this process from logging. It must come before the first one. */
export function quietRuntime(): void {
  if (isInstalled) return;
  isInstalled = true;
  const level = process.env.WORKER_LOG ? "WARN" : "ERROR";
  const filter = makeTelemetryFilterString({ core: level, other: "ERROR" });
  Runtime.install({ logger: new DefaultLogger(level), telemetryOptions: { logging: { filter, forward: {} } } });
}
