import { Client, Connection } from "@temporalio/client";
import type { DataConverter } from "@temporalio/common";
import type { Pipeline } from "../pipeline/definition.js";
import { isPipeline } from "../pipeline/pipeline.js";
import type { PipelineDescription } from "../protocol/wire.js";
import { LARGE_MESSAGES } from "../temporal/history-pages.js";
import { taskQueueOf, temporalSettings, unreachable, withStorage } from "../temporal/settings.js";
import { Backend } from "./backend.js";
import { describePipeline } from "./describe.js";
import { type ListOptions, listRuns, type RunSummary } from "./list-runs.js";
import { Run, type StartOptions } from "./run.js";
import { RunLink } from "./run-link.js";
import { Session, type SessionOptions } from "./session/session.js";
import { startRun } from "./start.js";
import { type Delta, type Streamable, type StreamOptions, streamText } from "./text-stream.js";

export interface ConnectOptions {
  /** A Temporal client of your own. It brings its connection, namespace and data converter, and stays yours to close. */
  client?: Client;
  /** Default: `TEMPORAL_ADDRESS`, the profile's, or `127.0.0.1:7233`. */
  address?: string;
  namespace?: string;
  /** A profile of Temporal's configuration file. */
  profile?: string;
  /** The same as the workers'. */
  dataConverter?: DataConverter;
  /** Default: `RESTAGE_TASK_QUEUE`, or `restage`. */
  taskQueue?: string;
  /** Told once when a run is waited for and its queue has no worker. Default: a process warning. */
  onNoWorker?: (message: string) => void;
}

export class RestageClient implements AsyncDisposable {
  constructor(
    private readonly backend: Backend,
    private readonly ownConnection?: Connection,
  ) {}

  get temporal(): Client {
    return this.backend.temporal;
  }

  /** With the pipeline itself the run is typed, and its text can come straight from the provider. */
  async start<Given = unknown, Output = unknown>(
    pipeline: Pipeline<Given, Output> | string,
    input: NoInfer<Given>,
    { id, onFailed, live, tokenBudget, version, tags }: StartOptions = {},
  ): Promise<Run<Output>> {
    const known = isPipeline(pipeline) ? pipeline : undefined;
    const name = known?.id ?? pipeline;
    if (typeof name !== "string" || !name) throw new TypeError("start() takes a pipeline, or the id of one.");
    const options = { version: version ?? known?.version, live, tokenBudget, tags };
    return new Run(await startRun(this.backend, { pipeline: name, input, id, onFailed, options }), known);
  }

  get<Output = unknown>(id: string, pipeline?: Pipeline<unknown, Output>): Run<Output> {
    return new Run(new RunLink(this.backend, id), pipeline);
  }

  /** Starts a live run of a chat pipeline and yields its answer. Leaving the loop cancels nothing. */
  async *stream<Given = unknown>(
    pipeline: Pipeline<Given, Streamable> | string,
    input: NoInfer<Given>,
    options: StartOptions & StreamOptions = {},
  ): AsyncGenerator<Delta> {
    yield* streamText(await this.start(pipeline, input, { live: true, ...options }), options);
  }

  /** A conversation that Restage keeps. It begins with its first message, and any number of handles can share it. */
  session<Output = unknown>(
    pipeline: Pipeline<unknown, Output> | string,
    id: string,
    options: SessionOptions = {},
  ): Session<Output> {
    return new Session(this.backend, pipeline, id, options);
  }

  list(options: ListOptions = {}): Promise<RunSummary[]> {
    return listRuns(this.temporal, this.backend.taskQueue, options);
  }

  /** Asks a worker for a pipeline's version and input schema. */
  describe(pipeline: string, options: { version?: string; signal?: AbortSignal } = {}): Promise<PipelineDescription> {
    return describePipeline(this.backend, pipeline, { version: options.version, signal: options.signal });
  }

  /** Ends this client's waits. The runs go on. */
  async close(): Promise<void> {
    this.backend.close();
    await this.ownConnection?.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export async function connect(options: ConnectOptions = {}): Promise<RestageClient> {
  const { client, onNoWorker = (message: string) => process.emitWarning(message, "Restage") } = options;
  const taskQueue = taskQueueOf(options.taskQueue);
  if (client) return new RestageClient(new Backend(client, taskQueue, onNoWorker));

  const settings = temporalSettings(options);
  const connection = await Connection.connect({
    connectTimeout: "5s",
    ...settings.connection,
    ...LARGE_MESSAGES,
  }).catch((cause: unknown) => {
    throw unreachable(settings.connection.address, cause);
  });
  const namespace = options.namespace ?? settings.namespace;
  const temporal = new Client({ connection, namespace, dataConverter: withStorage(options.dataConverter) });
  return new RestageClient(new Backend(temporal, taskQueue, onNoWorker), connection);
}
