import { Runtime } from "@temporalio/worker";
import { serve } from "../worker/serve.js";

export function worker(file: string, { metrics }: { metrics?: string }): Promise<number> {
  return serve(file, {
    logFormat: process.stderr.isTTY ? "text" : "json",
    metrics,
    onReady(pipelines, taskQueue) {
      const message = `Worker ready: serving ${pipelines.join(", ")} on task queue ${taskQueue}`;
      Runtime.instance().logger.info(message, { pipelines, taskQueue });
    },
  });
}
