import { Client, Connection } from "@temporalio/client";
import { type Duration, IllegalStateError } from "@temporalio/common";
import { DefaultLogger, NativeConnection, Runtime } from "@temporalio/worker";
import { connect, type RestageClient } from "../client/index.js";
import type { Pipeline, Stage } from "../pipeline/definition.js";
import { LARGE_MESSAGES } from "../temporal/history-pages.js";
import { taskQueueOf, withStorage } from "../temporal/settings.js";
import { createWorker } from "../worker/index.js";
import { interceptSteps, noteStarts } from "./interceptors.js";
import { QuietRuns } from "./quiet-runs.js";
import { type Simulator, type SimulatorOptions, startSimulator } from "./simulator/index.js";
import { simulatorSettings } from "./simulator-settings.js";
import { type StandIn, StandIns } from "./stand-ins.js";
import { startTemporal } from "./temporal-server.js";
import { type SkipTimeOptions, VirtualClock } from "./virtual-clock.js";

export interface TestEnvironmentOptions {
  pipelines: readonly Pipeline[];
  simulator?: SimulatorOptions;
}

export interface TestEnvironment extends AsyncDisposable {
  readonly client: RestageClient;
  readonly simulator: Simulator;
  /** The Temporal server's, for `TEMPORAL_ADDRESS`. */
  readonly address: string;
  readonly taskQueue: string;
  /**
   * From now on a value, or a function of the needs, takes the stage's place wherever it runs. Its `when` still applies.
   * Dispose of the result to have the stage itself back.
   */
  standIn<Value, Needs = Record<string, unknown>>(
    stage: Stage<Value>,
    standIn: StandIn<NoInfer<Value>, Needs>,
  ): Disposable;
  /** The same for the stage at a path: `classify`, `each/draft` for every item or round, or `each[3]/draft` for one. */
  standIn<Needs = Record<string, unknown>>(
    path: string,
    standIn: StandIn<object | string | number | boolean | null, Needs>,
  ): Disposable;
  /** Lets time pass for the sleeps and timeouts of every open run, and resolves when the runs are quiet again. */
  skipTime(duration: Duration, options?: SkipTimeOptions): Promise<void>;
  /** Stops the worker as a deploy does, and starts another. */
  restartWorker(): Promise<void>;
  close(): Promise<void>;
}

type Undo = () => unknown;

let isOpen = false;
let hasRuntime = false;

/**
 * Starts a Temporal server, a simulator, a worker and a client. Until it is closed, `openai()` models in this
 * process talk to its simulator, so a process has one at a time.
 */
export async function createTestEnvironment(options: TestEnvironmentOptions): Promise<TestEnvironment> {
  if (isOpen) throw new Error("A test environment is already open in this process. Close it before creating another.");
  isOpen = true;
  const undos: Undo[] = [
    () => {
      isOpen = false;
    },
  ];
  /** Undoes the steps, last first, and every one of them even if some fail. */
  async function close(): Promise<void> {
    const undo = undos.pop();
    try {
      await undo?.();
    } finally {
      if (undo) await close();
    }
  }

  try {
    const simulator = await startSimulator(options.simulator);
    undos.push(() => simulator.close());
    undos.push(setVariables(simulatorSettings(simulator, options.simulator?.apiKey)));

    // Connections are made here, so that no TEMPORAL_* setting of the developer's has a say.
    const server = await startTemporal();
    undos.push(() => server.close());
    const { address } = server;
    const connection = await Connection.connect({ address, ...LARGE_MESSAGES });
    undos.push(() => connection.close());
    const taskQueue = taskQueueOf(undefined);
    const quiet = new QuietRuns(taskQueue);
    const workflow = [noteStarts(quiet.started)];
    const temporal = new Client({ connection, dataConverter: withStorage(), interceptors: { workflow } });
    const client = await connect({ client: temporal, taskQueue });
    undos.push(() => client.close());

    const standIns = new StandIns(options.pipelines);
    const clock = new VirtualClock(temporal, quiet);

    quietenRuntime();
    const native = await NativeConnection.connect({ address });
    undos.push(() => native.close());
    const startWorker = async (): Promise<Undo> => {
      const worker = await createWorker({
        pipelines: [...options.pipelines, ...standIns.doubles],
        connection: native,
        namespace: "default",
        taskQueue,
        interceptors: { activity: [interceptSteps(temporal, standIns, clock)] },
      });
      const running = worker.run();
      return () => {
        if (worker.getState() === "RUNNING") worker.shutdown();
        return running;
      };
    };
    let stopWorker = await startWorker();
    undos.push(() => stopWorker());

    const restartWorker = async (): Promise<void> => {
      await stopWorker();
      stopWorker = await startWorker();
    };
    return {
      client,
      simulator,
      address,
      taskQueue,
      standIn: (stage: Stage | string, standIn: unknown) => standIns.add(stage, standIn),
      skipTime: (duration, skipOptions) => clock.skip(duration, skipOptions),
      restartWorker,
      close,
      [Symbol.asyncDispose]: close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

function setVariables(variables: Record<string, string>): Undo {
  const before = Object.keys(variables).map((name) => [name, process.env[name]] as const);
  Object.assign(process.env, variables);
  return () => {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  };
}

/** Keeps the SDK's narration out of test output, and leaves Ctrl-C to the test runner. */
function quietenRuntime(): void {
  if (hasRuntime) return;
  hasRuntime = true;
  try {
    Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
  } catch (error) {
    // The tests have installed a Runtime of their own.
    if (!(error instanceof IllegalStateError)) throw error;
  }
}
