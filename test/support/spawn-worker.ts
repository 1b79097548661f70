import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

const MAIN = fileURLToPath(new URL("./worker-process.mjs", import.meta.url));

export type WorkerProcess = Awaited<ReturnType<typeof spawnWorker>>;

/** Starts a real worker process for a pipeline file, and waits until it polls. */
export async function spawnWorker(file: URL | string, env: Record<string, string | undefined>) {
  const path = file instanceof URL ? fileURLToPath(file) : file;
  const execArgv = path.endsWith(".ts") ? ["--import", import.meta.resolve("tsx")] : [];
  const child = fork(MAIN, [path], { env: { ...process.env, ...env }, execArgv, silent: true });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on("data", (chunk) => {
      log = (log + chunk).slice(-1_000_000);
      if (process.env.WORKER_LOG) process.stderr.write(chunk);
    });
  }
  const exited = once(child, "exit");
  const ready = await Promise.race([once(child, "message").then(() => true), exited.then(() => false)]);
  if (!ready) throw new Error(`The worker did not start:\n${log}`);

  let isStopped = false;
  const stop = async (signal: NodeJS.Signals) => {
    isStopped = true;
    child.kill(signal);
    await exited;
  };
  return {
    pid: child.pid as number,
    log: () => log,
    exitedByItself: new Promise<void>((resolve) => child.once("exit", () => isStopped || resolve())),
    kill: () => stop("SIGKILL"),
    terminate: () => stop("SIGTERM"),
    pause: () => child.kill("SIGSTOP"),
    signal: (name: NodeJS.Signals) => child.kill(name),
    wake: () => child.kill("SIGCONT"),
  };
}
