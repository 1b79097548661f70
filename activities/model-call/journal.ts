import { type WorkflowHandle, WorkflowNotFoundError } from "@temporalio/client";
import type { Fact, ModelFact } from "../../src/protocol/facts.js";
import type { ModelRef } from "../../src/protocol/identity.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_PAYLOAD_BYTES } from "../../src/protocol/limits.js";
import type { CallMemory } from "../../src/protocol/steps.js";
import { retryWhileUnavailable } from "../../src/temporal/retries.js";
import { resetSuccessor } from "../../src/temporal/snapshot.js";
import { isStorageError } from "../../src/temporal/storage-errors.js";
import type { Execution } from "../execution/execution.js";
import { heartbeatDetailsOf, updateHeartbeatDetails } from "../execution/heartbeat-details.js";
import { callRun, RunUnreachable, runOf } from "../execution/outbox.js";
import type { LeasePlace } from "../lease/leases.js";

/** A larger request is signalled before it is sent, and its id in a signal of its own. */
const MAX_INTENT_BYTES = 32_000;
/** If no id has come after this long, the request is signalled alone, so that watchers see it. */
const REQUEST_SIGNAL_MS = 1_000;

/**
 * Owns all that one execution tells its run about a model call, and all that it learns back. Each write is one of the
 * inputs of `transition`. The run drops those of an execution that has been fenced off, except for a response's id.
 * The facts that end a call are not written here: they go with the activity's result, and count only if that does.
 */
export class CallJournal implements Disposable {
  /** The id of the response that this execution is reading, once it has one. */
  responseId?: string;
  /** Why a write failed. Every later one fails too, because facts must arrive in order. */
  writeError?: unknown;
  private idWritten: Promise<boolean> = Promise.resolve(true);
  /** The response whose resume the fence has already told of. */
  private announcedResume?: string;
  private requestTimer?: NodeJS.Timeout;
  private isOver = false;
  /** The size of the chunks that wait to go with the result. */
  private heldBytes = 0;

  /** `lease` is absent for a call that is not leased. */
  constructor(
    private readonly execution: Execution,
    private readonly lease?: LeasePlace,
  ) {}

  /** Fences off earlier executions. The same signal passes on a request that one of them announced, and a resume. */
  takeOver(attachedTo?: string): Promise<void> {
    const { intent } = heartbeatDetailsOf(this.execution.context);
    const resumed: Fact[] = attachedTo === undefined ? [] : [{ type: "resumed", responseId: attachedTo }];
    this.announcedResume = attachedTo;
    return this.execution.takeOver([...(intent ? [intent] : []), ...resumed]);
  }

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

  /**
   * Announces a request. Await it before sending: it rejects if Temporal no longer wants this execution, and otherwise a
   * successor is sure to learn of the request. A small one is announced in a heartbeat, which writes no history, and is
   * signalled together with its id.
   */
  async requested(facts: ModelFact[]): Promise<void> {
    const { execution } = this;
    const { context, outbox } = execution;
    const isSmall = jsonBytes(facts) <= MAX_INTENT_BYTES;
    const intent = isSmall ? ({ type: "intent", attempt: context.info.attempt, facts } as const) : undefined;
    updateHeartbeatDetails(context, { intent, response: undefined });
    try {
      const [standing] = await Promise.all([execution.heartbeats.confirm(), this.lease?.joined]);
      if (standing !== "alive") execution.stop(standing);
      execution.signal.throwIfAborted();
    } catch (error) {
      updateHeartbeatDetails(context, { intent: undefined });
      throw error;
    }
    if (!isSmall) return outbox.flush(...facts);
    outbox.add(...facts);
    this.requestTimer = setTimeout(() => void this.write(), REQUEST_SIGNAL_MS);
  }

  /** Records a request that an earlier run sent, with its response, which this run can then attach to. */
  async inherited(facts: ModelFact[], responseId: string): Promise<void> {
    await this.execution.outbox.flush(...facts, { type: "saved", responseId });
    await this.refresh();
  }

  async saved(responseId: string, model: ModelRef): Promise<void> {
    this.responseId = responseId;
    this.idWritten = this.write({ type: "saved", responseId });
    if (await this.idWritten) this.handOn(responseId, model);
  }

  resumed(responseId: string, model: ModelRef): void {
    this.responseId = responseId;
    if (responseId !== this.announcedResume) void this.write({ type: "resumed" });
    this.handOn(responseId, model);
  }

  /** While a leased call only reads a saved response, its own heartbeats are slowed. A cancel reaches it by the id. */
  setReading(isReading: boolean): void {
    if (this.lease && !this.isOver) this.execution.heartbeats.setPace(isReading ? "slow" : "quick");
  }

  /** Await it before work that a false lapse of the lease would repeat: a request that cannot be resumed, or a `check`. */
  async leaveLease(): Promise<void> {
    await this.lease?.leave();
  }

  /** The call's response has ended, or has been left. Whatever is still held goes with the attempt's last facts. */
  ended(): void {
    clearTimeout(this.requestTimer);
    this.setReading(false);
    this.isOver = true;
  }

  [Symbol.dispose](): void {
    this.ended();
  }

  created(responseId: string): void {
    void this.write({ type: "created", responseId });
  }

  awaitingId(): void {
    void this.write({ type: "awaiting-id" });
  }

  /** `now` sends the chunks at once. Otherwise they go with the next write, or with the result. */
  chunks(facts: Fact[], { now }: { now: boolean }): void {
    const bytes = now ? 0 : jsonBytes(facts);
    // A rejected answer may take the other half of the payload.
    if (now || bytes > MAX_PAYLOAD_BYTES / 2) void this.write(...facts);
    else {
      this.execution.outbox.add(...facts);
      this.heldBytes = bytes;
    }
  }

  /** Signals the chunks that are held, if they would not fit in one payload with the round's last facts. */
  async makeRoomInResult(facts: Fact[], payloadLimit: number): Promise<void> {
    if (this.heldBytes + jsonBytes(facts) > payloadLimit) await this.execution.outbox.flush();
  }

  /** Whether this execution is leaving a response that nobody else will read or cancel. */
  async isLastToKnowResponse(): Promise<boolean> {
    const written = await this.idWritten;
    if (this.responseId === undefined || this.execution.stopped !== "replaced") return false;
    return !written || (await this.runWasEnded());
  }

  /** Leaves the saved response for a successor, by way of the lease's next beat or this execution's own. */
  private handOn(responseId: string, model: ModelRef): void {
    updateHeartbeatDetails(this.execution.context, { response: { responseId, model } });
    this.setReading(true);
  }

  private write(...facts: Fact[]): Promise<boolean> {
    clearTimeout(this.requestTimer);
    return this.execution.outbox.flush(...facts).then(
      () => {
        // The run now knows of the request, so heartbeats need not carry it.
        updateHeartbeatDetails(this.execution.context, { intent: undefined });
        return true;
      },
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
