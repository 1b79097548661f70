import { type WorkflowHandle, WorkflowNotFoundError } from "@temporalio/client";
import type { Fact } from "../../src/protocol/facts.js";
import type { CallMemory } from "../../src/protocol/steps.js";
import { retryWhileUnavailable } from "../../src/temporal/retries.js";
import { resetSuccessor } from "../../src/temporal/snapshot.js";
import { isStorageError } from "../../src/temporal/storage-errors.js";
import type { Execution } from "../execution/execution.js";
import { callRun, RunUnreachable, runOf } from "../execution/outbox.js";

/**
 * Owns all that one execution tells its run about a model call, and all that it learns back. Each write is one of the
 * inputs of `transition`. The run drops those of an execution that has been fenced off, except for a response's id.
 * The facts that end a call are not written here: they go with the activity's result, and count only if that does.
 */
export class CallJournal {
  /** The id of the response that this execution is reading, once it has one. */
  responseId?: string;
  /** Why a write failed. Every later one fails too, because facts must arrive in order. */
  writeError?: unknown;
  private idWritten: Promise<boolean> = Promise.resolve(true);

  constructor(private readonly execution: Execution) {}

  /** What the run remembered of the call when it was last asked. */
  get memory(): CallMemory {
    const { call } = this.execution.memory;
    if (!call) throw new Error("The run does not know this step as a model round.");
    return call;
  }

  /** Asks the run again. It rejects if this execution has been fenced off meanwhile. */
  refresh(): Promise<void> {
    return this.execution.recall();
  }

  /** Records a request. Await it before sending, so that nothing is paid for that the run does not know of. */
  requested(facts: Fact[]): Promise<void> {
    return this.execution.outbox.flush(...facts);
  }

  /** Records a request that an earlier run sent, with its response, which this run can then attach to. */
  async inherited(facts: Fact[], responseId: string): Promise<void> {
    await this.requested([...facts, { type: "saved", responseId }]);
    await this.refresh();
  }

  saved(responseId: string): Promise<boolean> {
    this.responseId = responseId;
    this.idWritten = this.write({ type: "saved", responseId });
    return this.idWritten;
  }

  resumed(responseId: string): void {
    this.responseId = responseId;
    void this.write({ type: "resumed" });
  }

  created(responseId: string): void {
    void this.write({ type: "created", responseId });
  }

  awaitingId(): void {
    void this.write({ type: "awaiting-id" });
  }

  /** `now` sends the text at once. Otherwise it goes with the next write, or with the result. */
  text(facts: Fact[], { now }: { now: boolean }): void {
    if (now) void this.write(...facts);
    else this.execution.outbox.add(...facts);
  }

  /** Whether this execution is leaving a response that nobody else will read or cancel. */
  async isLastToKnowResponse(): Promise<boolean> {
    const written = await this.idWritten;
    if (this.responseId === undefined || this.execution.stopped !== "replaced") return false;
    return !written || (await this.runWasEnded());
  }

  private write(...facts: Fact[]): Promise<boolean> {
    return this.execution.outbox.flush(...facts).then(
      () => true,
      (error: unknown) => {
        this.writeError = error;
        // A run that cannot be signalled has closed, or will give the step to another execution. If it is storage that
        // has failed, the run is still there, and the attempt's end reports that.
        if (!isStorageError(error)) this.execution.stop("replaced");
        return false;
      },
    );
  }

  /** Terminating a run, or its timing out, runs no workflow code, so the workflow cancels nothing. */
  private async runWasEnded(): Promise<boolean> {
    const { context } = this.execution;
    const ask = async (run: WorkflowHandle): Promise<boolean> => {
      const { status } = await run.describe();
      if (status.name !== "TERMINATED" && status.name !== "TIMED_OUT") return false;
      return (await resetSuccessor(context.client, runOf(context))) === undefined;
    };
    try {
      return await retryWhileUnavailable(() => callRun(context, ask));
    } catch (cause) {
      if (cause instanceof WorkflowNotFoundError) return true;
      throw new RunUnreachable(`The run could not be described: ${cause}`, { cause });
    }
  }
}
