import { createLogger } from "../worker/logger.js";
import { serve } from "../worker/serve.js";

export function worker(file: string, { metrics }: { metrics?: string }): Promise<number> {
  const logger = createLogger(process.stderr.isTTY ? "text" : "json", "INFO");
  return serve(file, {
    logger,
    metrics,
    onReady(pipelines, taskQueue) {
      const message = `Worker ready: serving ${pipelines.join(", ")} on task queue ${taskQueue}`;
      logger.info(message, { pipelines, taskQueue });
    },
  });
}
