import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { RateLimit } from "restage/testing";
import { type Child, startChild } from "./child.js";
import { CONTENDERS, type Contender, WORKER_COMMANDS } from "./contenders.js";
import { type Engine, startRestateEngine, startTemporalEngine } from "./engines.js";
import { bundlePath } from "./programs.js";

/** What the simulator is to answer. */
export interface Ask {
  /** Finds the responses in the ledger. */
  tag: string;
  chunks: number;
  chunkMs?: number;
  /** Generation waits after this many chunks, until `release`. */
  holdAfter?: number;
  toolRounds?: number;
  /** Makes the run's input longer. */
  padding?: string;
}

export interface RunOptions {
  watchers?: number;
  /** Restage: writes text to history as it comes, in batches this many milliseconds apart. */
  live?: boolean | number;
  /** Restage: watches without the pipeline's code, so that all text comes through history. */
  historyOnly?: boolean;
  /** `@temporalio/ai-sdk`: the interval of its text batches. */
  batchMs?: number;
}

export interface Arrival {
  position: number;
  at: number;
}

/**
 * `answer` is one streamed call, `unwatched` is one whose text need reach no watcher, and `wait` is one that may be silent.
 * `fiveModels` and `fiveSteps` are chains. `sharedInput` and `map` give one chunk from each parallel stage or child.
 */
export type Workflow = "answer" | "unwatched" | "wait" | "fiveModels" | "fiveSteps" | "sharedInput" | "map";

type ClientMethods = {
  run(
    workflow: Workflow,
    ask: Ask,
    options?: RunOptions,
  ): { id: string; ms: number; endedAt: number; watchers: Arrival[][] };
  runMany(workflow: Workflow, ask: Ask, load: { runs: number; atOnce: number }): { latencies: number[]; ms: number };
};
type SimulatorMethods = {
  url(): string;
  release(): void;
  bill(tag: string): { tokens: number; chunkTimes: number[] }[];
  untilChunk(tag: string, count: number): void;
  /** For each call that was sent, or read again by its id, since then: the first time that it was. */
  reachedSince(tag: string, at: number): number[];
  refusalsSince(at: number): number;
};
type WorkerMethods = {
  serve(): void;
  /** `youngMb` is what V8 keeps for new objects. The last two are each thread's older objects. */
  memory(): { rssMb: number; youngMb: number; mainMb: number; workflowMb: number };
};

export interface Deployment {
  engine: Engine;
  env: Record<string, string>;
  simulator: Child<SimulatorMethods>;
  client: Child<ClientMethods>;
  worker: Child<WorkerMethods>;
  /** Another worker process, which takes no work until `serve` is called. */
  loadWorker(): Promise<Child<WorkerMethods>>;
}

interface DeployOptions {
  workerModule?: string;
  /** Runs the workers under the contender's own command, where it has one. Such a worker has no `memory`. */
  asInProduction?: boolean;
  /** Puts a proxy that counts requests before a Temporal server. */
  counted?: boolean;
  limitMs?: number;
  rateLimit?: RateLimit;
}

/** Gives `use` a contender with a server, a simulator, a client and one warm worker, each a new process. */
export async function withDeployment<Result>(
  contender: Contender,
  use: (deployment: Deployment) => Promise<Result>,
  options: DeployOptions = {},
): Promise<Result> {
  const { folder, title } = CONTENDERS[contender];
  const { workerModule = join(folder, "worker.mjs"), limitMs = 300_000 } = options;
  const children: AsyncDisposable[] = [];
  const own = <Process extends AsyncDisposable>(child: Process): Process => {
    children.unshift(child);
    return child;
  };
  const engine = await (contender === "restate" ? startRestateEngine() : startTemporalEngine(options.counted));

  async function deployAndUse(): Promise<Result> {
    const settings = JSON.stringify({ rateLimit: options.rateLimit });
    const simulator = own(await startChild<SimulatorMethods>("simulator-process.mjs", [settings]));
    const env = {
      ...engine.env,
      OPENAI_BASE_URL: await simulator.call("url"),
      OPENAI_API_KEY: "simulated",
      BENCH_BUNDLE: bundlePath(contender),
    };
    const command = options.asInProduction ? WORKER_COMMANDS[contender] : undefined;
    const [script, args] = command ?? ["worker-process.mjs", [workerModule]];
    const loadWorker = () => startChild<WorkerMethods>(script, args, env).then(own);
    const [worker, client] = await Promise.all([
      loadWorker(),
      startChild<ClientMethods>("client-process.mjs", [join(folder, "client.mjs")], env).then(own),
    ]);
    await worker.call("serve");
    await engine.register?.();
    await client.call("run", "answer", { tag: "warm-up", chunks: 20, chunkMs: 10 }, { watchers: 1 });
    return use({ engine, env, simulator, client, worker, loadWorker });
  }

  const giveUp = async (): Promise<never> => {
    await sleep(limitMs, undefined, { ref: false });
    throw new Error(`${title} did not finish in ${limitMs / 1_000} s.`);
  };
  try {
    return await Promise.race([deployAndUse(), giveUp()]);
  } finally {
    for (const child of children) await child[Symbol.asyncDispose]();
    await engine.close();
  }
}
