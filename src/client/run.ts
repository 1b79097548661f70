import { WorkflowFailedError } from "@temporalio/client";
import { TerminatedFailure } from "@temporalio/common";
import type { Pipeline, Stage } from "../pipeline/definition.js";
import type { RunResult } from "../protocol/result.js";
import type { RunOptions } from "../protocol/wire.js";
import { abortable, isUnavailable, retryWhileUnavailable } from "../temporal/retries.js";
import { readStart, resetSuccessor } from "../temporal/snapshot.js";
import { sendAnswer } from "./answer.js";
import { cancelRun } from "./cancel.js";
import { type EventOptions, EventStream } from "./event-stream.js";
import { type PartialEvent, partialsOf, requirePipeline } from "./partials.js";
import { toStageError } from "./run-error.js";
import type { RunLink } from "./run-link.js";
import { type RunStatus, viewRun } from "./run-status.js";
import type { RunView } from "./run-view.js";
import { sendEvent } from "./send-event.js";
import { startRun } from "./start.js";

export interface StartOptions extends Pick<RunOptions, "live" | "tokenBudget" | "version" | "tags"> {
  /** Starting an id that is running or has completed gives that run back. Default: a new id. */
  id?: string;
  /**
   * For an id whose last run failed: `"restart"`, the default, runs every stage, and `"rerun"` reuses the finished ones.
   * With the same pipeline, input and tags, both keep the failed run's idempotency keys.
   */
  onFailed?: "restart" | "rerun";
}

export interface RerunOptions extends Omit<StartOptions, "onFailed" | "tags"> {
  /** Runs this stage and all that follows it afresh, under new idempotency keys. A path reaches into children: `each/draft`, `each[3]`. */
  from?: string;
}

/** A handle on a run. It holds nothing open, and any number of handles, anywhere, can share a run. */
export class Run<Output = unknown> {
  constructor(
    private readonly link: RunLink,
    /** @internal */
    readonly pipeline: Pipeline | undefined,
  ) {}

  get id(): string {
    return this.link.workflowId;
  }

  /** Every event from the start. Reading needs no worker, and works after the run has closed. */
  events(options: EventOptions = {}): EventStream {
    return new EventStream(this.link, this.pipeline, options);
  }

  /**
   * A stage's structured answer while it is written, in the shape of its schema's input. It ends with the stage, and the
   * last value is `done` if the stage completed. The stage may be one of a child's.
   */
  partials<Written>(
    stage: Stage<unknown, boolean, Written>,
    { signal }: Pick<EventOptions, "signal"> = {},
  ): AsyncGenerator<PartialEvent<Written>> {
    const partials = partialsOf(this.events({ signal }), requirePipeline(this.pipeline), stage);
    // The values are decoded with the schema that gives `Written`.
    return partials as AsyncGenerator<PartialEvent<Written>>;
  }

  /** Waits for the run, through resets. Rejects with a `StageError` if it fails, is cancelled or is terminated. */
  async result(options: { signal?: AbortSignal } = {}): Promise<RunResult<Output>> {
    const { link } = this;
    const { temporal } = link.backend;
    const { signal, release } = link.backend.wait(options.signal, link);
    try {
      for (let ref = await link.pin(signal); ;) {
        const handle = temporal.workflow.getHandle(ref.workflowId, ref.runId);
        try {
          return await abortable(temporal, signal, () => handle.result());
        } catch (error) {
          // Each outage is waited out by itself, however long the run has been waited for.
          if (isUnavailable(error)) {
            await retryWhileUnavailable(() => abortable(temporal, signal, () => handle.describe()), signal);
            continue;
          }
          if (!(error instanceof WorkflowFailedError)) throw error;
          const runId = error.cause instanceof TerminatedFailure ? await resetSuccessor(temporal, ref) : undefined;
          if (!runId) throw toStageError(error.cause, this.id);
          ref = { ...ref, runId };
          link.runId &&= runId;
        }
      }
    } finally {
      release();
    }
  }

  /** Where the run stands, read from its history. */
  async status(): Promise<RunStatus> {
    return (await viewRun(this.link, { withClosedChildren: false })).status;
  }

  /** @internal The status, and from the same reading all that is known of each stage. */
  view(): Promise<{ status: RunStatus; view: RunView }> {
    return viewRun(this.link, { withClosedChildren: true });
  }

  /** @internal What the run was started with. */
  async input(signal?: AbortSignal): Promise<unknown> {
    return (await readStart(this.link.backend.temporal, await this.link.pin(signal))).input();
  }

  /** Stops the run and its responses. For a run that has closed it does nothing. */
  cancel(): Promise<void> {
    return cancelRun(this.link);
  }

  /**
   * Answers an open approval. Rejects if the answer does not fit its schema, or if nothing waits for it. A stage's name
   * may stand for the id of the first question that the stage asks under this run id.
   */
  answer(approvalId: string, value: unknown): Promise<void> {
    return sendAnswer(this.link, approvalId, value);
  }

  /**
   * Sends an outside event to the `eventStage` with this name, or with a path such as `each[3]/paid`. It is kept if it is
   * early or no worker is up, and sending it again does no harm. Rejects if it is known not to fit, or the run has closed.
   */
  send(name: string, value: unknown = null): Promise<void> {
    return sendEvent(this.link, this.pipeline, name, value);
  }

  /** Starts a new run with this one's input and tags, reusing every finished stage and map item that `from` does not reach. */
  async rerun({ from, id, ...given }: RerunOptions = {}): Promise<Run<Output>> {
    const { link, pipeline } = this;
    const { temporal } = link.backend;
    const { runId, status } = await link.describe();
    if (status.name === "RUNNING") throw new Error(`Run "${this.id}" is still running. Wait for it, or cancel it.`);
    const ref = { workflowId: this.id, runId };
    const start = await readStart(temporal, ref);
    const { live, tokenBudget, child, tags } = start.options;
    const options: RunOptions = {
      live: given.live ?? live,
      tokenBudget: given.tokenBudget ?? (child ? undefined : tokenBudget),
      version: given.version ?? pipeline?.version,
      tags,
      sources: [{ ...ref, scope: start.scope, from }],
    };
    const launch = { pipeline: start.pipeline, input: await start.input(), id, taskQueue: start.taskQueue, options };
    const next = await startRun(link.backend, launch);
    if (next.runId === runId) throw new Error(`Run "${this.id}" has completed, so its rerun needs another id.`);
    return new Run(next, pipeline);
  }
}
