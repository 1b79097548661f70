import { setTimeout as sleep } from "node:timers/promises";
import { type WorkflowExecutionDescription, WorkflowNotFoundError } from "@temporalio/client";
import { MAX_PAYLOAD_BYTES, workflowTaskTimeoutMs } from "../../protocol/limits.js";
import type { Failure } from "../../protocol/result.js";
import { type Conversation, type Receipt, SESSION, sessionWorkflowId } from "../../protocol/session/wire.js";
import { StageError } from "../../protocol/stage-error.js";
import { abortable, isUnavailable } from "../../temporal/retries.js";
import type { Backend } from "../backend.js";
import { describeIfOpen } from "../open-runs.js";

/** How long one query waits for a worker. Less would take a busy one for none. */
const QUERY_MS = 10_000;
/** How long a reading waits for one, which is longer than a worker takes to be replaced. */
const WORKER_PATIENCE_MS = 15_000;

export function refusalError({ code, message }: Failure): StageError {
  return new StageError(message, { code });
}

/** Yields at once, and then after pauses that grow with the time that has passed, up to half a second. */
export async function* polls(signal: AbortSignal | undefined): AsyncGenerator<number, never> {
  for (const began = Date.now(); ;) {
    yield Date.now() - began;
    await sleep(Math.min(500, 3 + (Date.now() - began) / 10), undefined, { signal });
  }
}

/** The calls to Temporal that reach one session's workflow. */
export class SessionLink {
  readonly workflowId: string;

  constructor(
    readonly backend: Backend,
    /** The pipeline's id, a slash, and the session's id. */
    readonly session: string,
  ) {
    this.workflowId = sessionWorkflowId(session);
  }

  /** Signals the workflow, starting it if it is not open. It gives the Temporal run id of the one that has the signal. */
  async signalWithStart(signal: string, payload: unknown): Promise<string> {
    const { temporal, taskQueue } = this.backend;
    const { signaledRunId } = await temporal.workflow.signalWithStart(SESSION.workflow, {
      workflowId: this.workflowId,
      taskQueue,
      signal,
      signalArgs: [payload],
      workflowTaskTimeout: workflowTaskTimeoutMs(MAX_PAYLOAD_BYTES),
    });
    return signaledRunId;
  }

  /** Stops one turn or, without `runId`, the one that is running. A session that is not open has none. */
  async stop(runId: string | undefined): Promise<void> {
    try {
      await this.backend.temporal.workflow.getHandle(this.workflowId).signal(SESSION.signal.stop, runId);
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
  }

  describe(): Promise<WorkflowExecutionDescription | undefined> {
    return describeIfOpen(this.backend.temporal, this.workflowId);
  }

  /** Gives nothing if no worker answers in time. `runId` names the workflow that was signalled. */
  async receipt(id: string, ticket: string, runId: string, signal?: AbortSignal): Promise<Receipt | undefined> {
    const newest = await this.query<Receipt>(undefined, SESSION.query.receipt, [id, ticket], signal);
    // A session that refuses its first message closes, and another may have begun since.
    if (newest?.state !== "unknown") return newest;
    const signalled = await this.query<Receipt>(runId, SESSION.query.receipt, [id, ticket], signal);
    return signalled?.state === "refused" ? signalled : signalled && newest;
  }

  /** What the workflow holds, with only its `last` turns if that is given. A session that is not open gives nothing. */
  async conversation(last: number | undefined, signal: AbortSignal): Promise<Conversation | undefined> {
    if (!(await this.describe())) return undefined;
    for await (const waitedMs of polls(signal)) {
      if (waitedMs >= WORKER_PATIENCE_MS) break;
      const conversation = await this.query<Conversation>(undefined, SESSION.query.conversation, [last], signal);
      if (conversation) return conversation;
    }
    const message = `No worker on task queue "${this.backend.taskQueue}" answered for session "${this.session}".`;
    throw new StageError(message, { code: "no_worker" });
  }

  private async query<T>(
    runId: string | undefined,
    name: string,
    args: unknown[],
    signal: AbortSignal | undefined,
  ): Promise<T | undefined> {
    const { temporal } = this.backend;
    const ask = (): Promise<T> => temporal.workflow.getHandle(this.workflowId, runId).query(name, ...args);
    try {
      return await abortable(temporal, signal, () => temporal.withDeadline(Date.now() + QUERY_MS, ask));
    } catch (error) {
      if (isUnavailable(error) || hasNoWorker(error)) return undefined;
      throw error;
    }
  }
}

/** Temporal refuses a query at once when nothing polls the queue, or the workflow's task keeps failing. */
function hasNoWorker(error: unknown): boolean {
  const FAILED_PRECONDITION = 9;
  return error instanceof Error && Object(error.cause).code === FAILED_PRECONDITION;
}
