import { dirname, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type FSWatcher, watch } from "chokidar";
import { whenAborted } from "../interruption.js";
import { oneLine } from "../terminal/plain-text.js";
import { forkWorker, type WorkerProcess } from "./worker-process.js";

/** Editors save in several writes, and a formatter may follow. */
const SETTLE_MS = 100;
/** Code that kills more workers than this in a row, each before it was steady, waits for a save. */
const MAX_CRASHES = 3;
const STEADY_MS = 30_000;
const SOURCE = /\.([cm]?[jt]sx?|json)$/;

/** Keeps a worker for `file` running until `signal` aborts, and replaces it when it dies or a source is saved. */
export async function serveAndReload(file: string, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<void> {
  const stopped = whenAborted(signal);
  let onSave: (path: string) => void = () => {};
  const listen = (watcher: FSWatcher): FSWatcher =>
    watcher
      .on("all", (_, path) => SOURCE.test(path) && onSave(path))
      .on("error", (error) => console.error(oneLine(`Some saves may be missed: ${error}`)));
  const imports = listen(watch(file, { ignoreInitial: true }));
  const alive = new Set<WorkerProcess>();
  let crashes = 0;

  while (!signal.aborted) {
    const saved = new Promise<string>((resolve) => {
      onSave = resolve;
    });
    const startedAt = Date.now();
    const worker = forkWorker(file, { env, onImport: (path) => imports.add(path) });
    alive.add(worker);
    void worker.exited.then(() => alive.delete(worker));
    void worker.ready.then(
      (pipelines) =>
        pipelines && console.error(oneLine(`Serving ${pipelines.join(", ")} (worker process ${worker.pid}).`)),
    );

    if (await Promise.race([worker.exited.then(() => true), saved.then(() => false), stopped])) {
      crashes = Date.now() - startedAt < STEADY_MS ? crashes + 1 : 1;
      if ((await worker.ready) && crashes <= MAX_CRASHES) {
        console.error("The worker died. Starting another.");
        continue;
      }
      // The cure may be in a file that never loaded, or that does not exist yet.
      const nearby = listen(watchFolder(dirname(file)));
      nearby.once("ready", () => console.error("The worker has stopped. Waiting for the next save."));
      await Promise.race([saved, stopped]);
      await nearby.close();
    }
    crashes = 0;
    if (!signal.aborted) console.error(oneLine(`${relative(".", await saved)} changed. Reloading.`));
    // It finishes beside its successor, so a save neither waits for a paid call nor loses it.
    worker.drain();
    await sleep(SETTLE_MS);
  }
  await Promise.all([...alive].map((worker) => worker.stop()));
  await imports.close();
}

function watchFolder(folder: string): FSWatcher {
  return watch(folder, {
    ignoreInitial: true,
    ignorePermissionErrors: true,
    depth: 3,
    ignored: (path, stats) =>
      /(^|[\\/])(node_modules|\.)/.test(relative(folder, path)) || (stats?.isFile() === true && !SOURCE.test(path)),
  });
}
