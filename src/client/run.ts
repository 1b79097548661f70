import { WorkflowFailedError, WorkflowNotFoundError, WorkflowUpdateFailedError } from "@temporalio/client";
import { TerminatedFailure } from "@temporalio/common";
import type { Pipeline } from "../pipeline/pipeline.js";
import { findNonJson } from "../protocol/json.js";
import type { RunResult } from "../protocol/result.js";
import { StageError } from "../protocol/stage-error.js";
import { type RunOptions, SIGNAL } from "../protocol/wire.js";
import { abortable, throughOutage } from "../temporal/history-pages.js";
import { readStart, resetSuccessor } from "../temporal/snapshot.js";
import { type EventOptions, EventStream } from "./event-stream.js";
import { toStageError } from "./run-error.js";
import type { RunLink } from "./run-link.js";
import { type RunStatus, readStatus } from "./run-status.js";
import { sourcesFrom, startRun } from "./start.js";

export interface StartOptions extends Pick<RunOptions, "live" | "tokenBudget" | "version"> {
  /** Starting an id that is running or has completed gives that run back. Default: a new id. */
  id?: string;
  /** For an id whose last run failed: `"restart"`, the default, runs every stage; `"rerun"` reuses the finished ones. */
  onFailed?: "restart" | "rerun";
}

export interface RerunOptions extends Omit<StartOptions, "onFailed"> {
  /** Runs this stage and all that follows it afresh. A path reaches into children: `each/draft`, `each[3]`. */
  from?: string;
}

const ANSWER_TIMEOUT_MS = 30_000;

/** A handle on a run. It holds nothing open, and any number of handles, anywhere, can share a run. */
export class Run<Output = unknown> {
  constructor(
    private readonly link: RunLink,
    private readonly pipeline: Pipeline | undefined,
  ) {}

  get id(): string {
    return this.link.workflowId;
  }

  /** Every event from the start. Reading needs no worker, and works after the run has closed. */
  events(options: EventOptions = {}): EventStream {
    return new EventStream(this.link, this.pipeline, options);
  }

  /** Waits for the run, through resets. Rejects with a `StageError` if it fails, is cancelled or is terminated. */
  async result(options: { signal?: AbortSignal } = {}): Promise<RunResult<Output>> {
    const { link } = this;
    const { temporal } = link.session;
    const { signal, release } = link.session.wait(options.signal, link);
    try {
      for (let ref = await link.pin(); ; ) {
        const handle = temporal.workflow.getHandle(ref.workflowId, ref.runId);
        try {
          return await throughOutage(() => abortable(temporal, signal, () => handle.result()), signal);
        } catch (error) {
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
  status(): Promise<RunStatus> {
    return readStatus(this.link);
  }

  /** Stops the run and its responses. For a run that has closed it does nothing. */
  async cancel(): Promise<void> {
    const { temporal } = this.link.session;
    const { runId: own, status } = await this.link.describe();
    const ref = { workflowId: this.id, runId: own };
    const runId = status.name === "TERMINATED" ? await resetSuccessor(temporal, ref) : undefined;
    await temporal.workflow
      .getHandle(this.id, runId ?? ref.runId)
      .cancel()
      .catch((error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
      });
  }

  /** Answers an open approval. Rejects if the answer does not fit its schema, or if nothing waits for it. */
  async answer(approvalId: string, value: unknown): Promise<void> {
    const { link } = this;
    const { temporal } = link.session;
    const problem = findNonJson(value, "answer");
    if (problem) throw new StageError(`${problem}, and an answer must be plain JSON.`, { code: "invalid_answer" });
    const { scope, taskQueue } = await readStart(temporal, await link.pin());
    const missing = await link.session.missingWorker(taskQueue);
    if (missing) throw new Error(`The answer was not sent, as it takes a worker to check it. ${missing}`);

    const cut = approvalId.lastIndexOf("/");
    const handle = temporal.workflow.getHandle(cut < 0 ? this.id : `${scope}/${approvalId.slice(0, cut)}`);
    try {
      const update = () => handle.executeUpdate(SIGNAL.answer, { args: [approvalId.slice(cut + 1), value] });
      await temporal.withDeadline(Date.now() + ANSWER_TIMEOUT_MS, update);
    } catch (error) {
      if (error instanceof WorkflowUpdateFailedError) throw toStageError(error.cause, this.id);
      if (error instanceof WorkflowNotFoundError) {
        throw new StageError(`"${approvalId}" is not waiting for an answer: its run is not open.`, {
          code: "not_waiting",
        });
      }
      throw new Error(`No worker confirmed the answer to "${approvalId}". See whether it still waits.`, {
        cause: error,
      });
    }
  }

  /** Starts a new run with this one's input, reusing every finished stage and map item that `from` does not reach. */
  async rerun({ from, id, ...given }: RerunOptions = {}): Promise<Run<Output>> {
    const { link, pipeline } = this;
    const { temporal } = link.session;
    const { runId, status } = await link.describe();
    if (status.name === "RUNNING") throw new Error(`Run "${this.id}" is still running. Wait for it, or cancel it.`);
    const ref = { workflowId: this.id, runId };
    const start = await readStart(temporal, ref);
    const { live, tokenBudget, child } = start.options;
    const options: RunOptions = {
      live: given.live ?? live,
      tokenBudget: given.tokenBudget ?? (child ? undefined : tokenBudget),
      version: given.version ?? pipeline?.version,
      sources: sourcesFrom(ref, start, from),
    };
    const launch = { pipeline: start.pipeline, input: await start.input(), id, taskQueue: start.taskQueue, options };
    const next = await startRun(link.session, launch);
    if (next.runId === runId) throw new Error(`Run "${this.id}" has completed, so its rerun needs another id.`);
    return new Run(next, pipeline);
  }
}
