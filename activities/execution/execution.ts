import type { Context } from "@temporalio/activity";
import { untilAborted } from "../../src/abort.js";
import type { Policy } from "../../src/pipeline/policy.js";
import type { Fact } from "../../src/protocol/facts.js";
import type { StageIdentity } from "../../src/protocol/identity.js";
import { type StepArgs, type StepInput, type StepMemory, stageOfStep } from "../../src/protocol/steps.js";
import { NO_TAGS, type Tags } from "../../src/protocol/tags.js";
import { QUERY } from "../../src/protocol/wire.js";
import { type HeartbeatLoad, Heartbeats } from "./liveness.js";
import { callRun, Outbox, RunUnreachable, runOf } from "./outbox.js";
import type { RetryLimits } from "./retry.js";
import type { RunQueries } from "./run-queries.js";

/**
 * `replaced`: Temporal no longer knows this execution, because it timed out or its run has closed. `timeout` ends the
 * attempt, and `expired` the whole step.
 */
export type StopReason = "cancelled" | "shutdown" | "timeout" | "expired" | "replaced";

export interface ExecutionSettings {
  policy: Policy;
  load: HeartbeatLoad;
  queries: RunQueries;
  onFact(fact: Fact): void;
}

/** One execution of a step: its line to the run, its heartbeat, and the reasons to stop. */
export class Execution {
  readonly outbox: Outbox;
  readonly signal: AbortSignal;
  readonly policy: Policy;
  readonly heartbeats: Heartbeats;
  /** What the run remembered of the step when this execution last asked. */
  memory: StepMemory;
  /** A model round adds its own to these, once it knows which model it asks. */
  retryLimits: RetryLimits;
  stopped?: StopReason;

  private readonly controller = new AbortController();
  private readonly queries: RunQueries;
  private deadline?: NodeJS.Timeout;
  private drain?: NodeJS.Timeout;
  private drainMs = 0;

  constructor(
    readonly context: Context,
    readonly args: StepArgs,
    { policy, load, queries, onFact }: ExecutionSettings,
  ) {
    this.queries = queries;
    this.policy = policy;
    this.retryLimits = { retry: policy.retry };
    this.signal = this.controller.signal;
    this.memory = args.memory;
    this.outbox = new Outbox(context, args.step, onFact);
    context.cancellationSignal.addEventListener("abort", () => this.heedTemporal(), { once: true });
    if (context.cancellationSignal.aborted) this.heedTemporal();

    this.heartbeats = new Heartbeats(context, load, () => {
      // A shutdown uses up Temporal's signal, and a cancel may follow it.
      if (context.cancellationSignal.aborted) this.heedTemporal();
    });
    this.heartbeats.setPace("quick");
  }

  get stageIdentity(): StageIdentity {
    return this.args.identity ?? [this.args.origin, stageOfStep(this.args.step)];
  }

  get tags(): Tags {
    return Object.freeze(this.args.tags ?? NO_TAGS);
  }

  get isShuttingDown(): boolean {
    return this.context.cancellationDetails?.workerShutdown === true;
  }

  /** Fences off earlier executions, then learns what they did. `facts` go with the fence. A first execution skips both. */
  async takeOver(facts: Fact[] = []): Promise<void> {
    const { attempt, isLocal, currentAttemptScheduledTimestampMs, heartbeatTimeoutMs = 0 } = this.context.info;
    if (isLocal) return;
    const isFirst = attempt === 1 && runOf(this.context).runId === this.args.origin;
    if (!isFirst) await this.outbox.flush(...facts);
    // A paused worker is still handed tasks, and finds them when it wakes. Others may have done them by then.
    const isStale = Date.now() - currentAttemptScheduledTimestampMs >= heartbeatTimeoutMs;
    // Release 0.1 scheduled its steps with a memory of another shape.
    if (!isFirst || isStale || this.args.format === undefined) await this.recall();
  }

  /** Asks the run what it remembers, and stops here if the step has gone to a newer execution, has ended or is cancelled. */
  async recall(): Promise<void> {
    const query = (): Promise<StepMemory | null> => this.query(QUERY.memory);
    const memory = await this.untilStopped(this.queries.inTurn(runOf(this.context).runId, query));
    if (memory) this.memory = memory;
    else this.stop("replaced");
    this.signal.throwIfAborted();
  }

  async input(): Promise<StepInput> {
    const { input, sharedNeeds } = this.args;
    if (input && !sharedNeeds) return input;
    const { runId } = runOf(this.context);
    const fetchInput = async (): Promise<StepInput> => {
      const shared = input && sharedNeeds && this.queries.recallNeeds(runId, sharedNeeds);
      if (input && shared) return { ...input, needs: { ...input.needs, ...shared } };
      const whole = await this.query<StepInput | undefined>(QUERY.input);
      if (!whole) throw new RunUnreachable("The run no longer waits for this step.");
      if (sharedNeeds) this.queries.rememberNeeds(runId, sharedNeeds, whole.needs);
      return this.args.undo ? { ...whole, last: await this.query(QUERY.resultToUndo) } : whole;
    };
    return this.untilStopped(this.queries.inTurn(runId, fetchInput));
  }

  /** Starts the attempt's clock. */
  startTimeout(): void {
    clearTimeout(this.deadline);
    this.deadline = setTimeout(() => this.stop("timeout"), Math.min(this.policy.timing.startToClose, 2 ** 31 - 1));
  }

  /** Sets how long the work may go on once the worker is shutting down. At first that is not at all. */
  onShutdownWait(ms: number): void {
    this.drainMs = ms;
    clearTimeout(this.drain);
    this.drain = undefined;
    if (this.context.cancellationSignal.aborted) this.heedTemporal();
  }

  /** Settles like `work`, or rejects when the execution is stopped, even if `work` ignores the signal. */
  untilStopped<T>(work: Promise<T>): Promise<T> {
    return untilAborted(this.signal, work);
  }

  stop(reason: StopReason): void {
    this.stopped ??= reason;
    this.controller.abort(new DOMException(`The attempt was stopped (${reason}).`, "AbortError"));
  }

  close(): void {
    this.heartbeats.setPace("stopped");
    clearTimeout(this.deadline);
    clearTimeout(this.drain);
  }

  private heedTemporal(): void {
    const details = this.context.cancellationDetails;
    if (details?.cancelRequested) this.stop("cancelled");
    else if (!details?.workerShutdown) this.stop("replaced");
    else if (Number.isFinite(this.drainMs)) this.drain ??= setTimeout(() => this.stop("shutdown"), this.drainMs);
  }

  private query<T>(name: string): Promise<T> {
    const { context, args } = this;
    return callRun(context, (run) => run.query<T, [string, number]>(name, args.step, context.info.attempt)).catch(
      (cause: unknown) => {
        throw new RunUnreachable(`The run could not be queried: ${cause}`, { cause });
      },
    );
  }
}
