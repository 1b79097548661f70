import { fork } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

/** What child.ts tells its parent. */
export type ChildMessage = { imported: string } | { serving: string[] };

interface ForkOptions {
  env: NodeJS.ProcessEnv;
  /** Logs only errors. */
  quiet?: boolean;
  onImport?(path: string): void;
}

export interface WorkerProcess {
  pid: number | undefined;
  /** The pipelines that it serves, once it does; undefined if it ended first, having printed why. */
  ready: Promise<string[] | undefined>;
  exited: Promise<unknown>;
  /** Tells it to take no more work, and to end once its calls are finished or handed over. */
  drain(): void;
  /** Drains it, kills it if that takes too long, and waits until it has gone. */
  stop(): Promise<void>;
  kill(): Promise<void>;
}

/** A worker may take 30 s to hand its calls over. */
const STOP_TIMEOUT_MS = 35_000;
/** A missing configuration file means no profiles. An empty one is an error. */
const NO_SUCH_FILE = fileURLToPath(new URL("./no-profiles.toml", import.meta.url));

/** Runs a worker for `file` in a process of its own, which ends with this one. */
export function forkWorker(file: string, { env, quiet, onImport }: ForkOptions): WorkerProcess {
  // Detached, so that Ctrl-C reaches only this process, which then stops things in order.
  const child = fork(new URL("./child.js", import.meta.url), [file, ...(quiet ? ["quiet"] : [])], {
    env,
    detached: true,
    stdio: ["ignore", "inherit", "inherit", "ipc"],
  });
  const exited = once(child, "exit");
  const ready = new Promise<string[] | undefined>((resolve) => {
    child.on("message", (message: ChildMessage) => {
      // The user's code shares the channel, and process managers' libraries send strings on it.
      if (typeof message !== "object" || message === null) return;
      if ("imported" in message) onImport?.(message.imported);
      if ("serving" in message) resolve(message.serving);
    });
    child.on("exit", () => resolve(undefined));
  });
  const kill = async (): Promise<void> => {
    child.kill("SIGKILL");
    await exited;
  };
  const drain = (): void => void child.kill("SIGTERM");
  const stop = async (): Promise<void> => {
    drain();
    const timer = setTimeout(kill, STOP_TIMEOUT_MS);
    await exited;
    clearTimeout(timer);
  };
  return { pid: child.pid, ready, exited, drain, stop, kill };
}

/** This process's environment, for an embedded server: any Temporal Cloud key, namespace or profile is left out. */
export function environmentFor(address: string): NodeJS.ProcessEnv {
  const others = Object.entries(process.env).filter(([name]) => !name.startsWith("TEMPORAL_"));
  return { ...Object.fromEntries(others), TEMPORAL_ADDRESS: address, TEMPORAL_CONFIG_FILE: NO_SUCH_FILE };
}
