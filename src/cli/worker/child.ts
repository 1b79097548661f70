// The entry point of the worker processes of `dev` and `demo`. See worker-process.ts.
import { exitWith } from "../exit-with.js";
import { createLogger } from "./logger.js";
import { serve } from "./serve.js";
import { useProxy } from "./use-proxy.js";
import type { ChildMessage } from "./worker-process.js";

const tell = (message: ChildMessage): void => void process.send?.(message);

// The parent was killed, and its Temporal server has gone with it: there is nobody to hand over to.
const leave = (): void => void process.kill(process.pid, "SIGKILL");
process.on("disconnect", leave);
if (!process.connected) leave();

await exitWith(async () => {
  await useProxy();
  return serve(String(process.argv[2]), {
    logger: createLogger("text", process.argv[3] === "quiet" ? "ERROR" : "INFO"),
    onImport: (imported) => !imported.includes("node_modules") && tell({ imported }),
    onReady: (serving) => tell({ serving }),
  });
});
