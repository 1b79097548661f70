import { fork } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";

export interface Child<Methods extends Record<string, (...args: never[]) => unknown>> extends AsyncDisposable {
  call<Name extends keyof Methods>(
    method: Name,
    ...args: Parameters<Methods[Name]>
  ): Promise<ReturnType<Methods[Name]>>;
  /** The most memory that the process has had resident, as Linux counts it. */
  peakMb(): Promise<number>;
  /** SIGKILL. */
  kill(): Promise<void>;
}

interface Reply {
  id: number;
  value?: unknown;
  error?: string;
}

/**
 * Starts a script, of this folder or by its full path, that calls `expose`.
 * Every process runs on the same Node, whichever runs the harness.
 */
export async function startChild<Methods extends Record<string, (...args: never[]) => unknown>>(
  script: string,
  args: string[] = [],
  env: Record<string, string> = {},
): Promise<Child<Methods>> {
  const child = fork(fileURLToPath(new URL(script, import.meta.url)), args, {
    execArgv: ["--expose-gc"],
    env: { ...process.env, ...env },
    silent: true,
  });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream?.on("data", (chunk) => {
      log = `${log}${chunk}`.slice(-4_000);
      if (process.env.WORKER_LOG) process.stderr.write(chunk);
    });
  }

  const waiting = new Map<number, (reply: Reply) => void>();
  const closed = once(child, "close").then(() => {
    for (const [id, settle] of waiting) settle({ id, error: `${script} ${args.join(" ")} ended.\n${log}` });
  });
  child.on("message", (reply: Reply) => waiting.get(reply.id)?.(reply));
  async function replyTo<Value>(id: number): Promise<Value> {
    const { value, error } = await new Promise<Reply>((resolve) => waiting.set(id, resolve));
    waiting.delete(id);
    if (error) throw new Error(error);
    // The script is plain JavaScript, so `Methods` is the only statement of what it returns.
    return value as Value;
  }
  const kill = async (): Promise<void> => {
    child.kill("SIGKILL");
    await closed;
  };

  let calls = 0;
  await replyTo(calls);
  return {
    call(method, ...args) {
      child.send({ id: ++calls, method, args });
      return replyTo(calls);
    },
    async peakMb() {
      const status = await readFile(`/proc/${child.pid}/status`, "utf8");
      return (Number(/^VmHWM:\s*(\d+) kB/m.exec(status)?.[1]) * 1024) / 1e6;
    },
    kill,
    [Symbol.asyncDispose]: kill,
  };
}
