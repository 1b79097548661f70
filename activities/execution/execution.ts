import { createHash } from "node:crypto";
import type { Context } from "@temporalio/activity";
import type { Fact } from "../../src/protocol/facts.js";
import type { StepArgs, StepInput, StepMemory } from "../../src/protocol/steps.js";
import { QUERY } from "../../src/protocol/wire.js";
import type { HeartbeatLoad } from "./liveness.js";
import { callRun, Outbox, RunUnreachable, runOf } from "./outbox.js";
import { type Baton, batonOf } from "./requeue.js";

/** `replaced`: Temporal no longer knows this execution, because it timed out or its run has closed. */
export type StopReason = "cancelled" | "shutdown" | "timeout" | "replaced";

export function digestOf(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 32);
}

/** Taken before a stage's code runs, as that may change what it is given. */
export function digestOfNeeds({ needs }: StepInput): string {
  return digestOf(Object.entries(needs).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** One execution of a step: its line to the run, its heartbeat, and the reasons to stop. */
export class Execution {
  readonly outbox: Outbox;
  readonly signal: AbortSignal;
  /** What the run remembered of the step when this execution last asked. */
  memory: StepMemory;
  stopped?: StopReason;

  private readonly controller = new AbortController();
  private heartbeats?: NodeJS.Timeout;
  private deadline?: NodeJS.Timeout;
  private drain?: NodeJS.Timeout;
  private drainMs = 0;

  constructor(
    readonly context: Context,
    readonly args: StepArgs,
    private readonly load: HeartbeatLoad,
    onFact: (fact: Fact) => void,
  ) {
    load.executions++;
    this.signal = this.controller.signal;
    this.memory = args.memory;
    this.outbox = new Outbox(context, args.step, onFact);
    context.cancellationSignal.addEventListener("abort", () => this.heedTemporal(), { once: true });
    if (context.cancellationSignal.aborted) this.heedTemporal();

    // On a timer, so that a silent model or a slow tool is never taken for a crash.
    const { heartbeatTimeoutMs } = context.info;
    if (!heartbeatTimeoutMs) return;
    const beat = (): void => {
      const { ended, crashes } = batonOf(context);
      context.heartbeat({ ended, crashes } satisfies Baton);
      // A shutdown uses up Temporal's signal, and a cancel may follow it.
      if (context.cancellationSignal.aborted) this.heedTemporal();
      this.heartbeats = setTimeout(beat, load.intervalMs(heartbeatTimeoutMs));
    };
    this.heartbeats = setTimeout(beat, load.intervalMs(heartbeatTimeoutMs));
  }

  get idempotencyKey(): string {
    return digestOf([this.args.origin, this.args.step]);
  }

  /** Fences off earlier executions, then learns what they did. A first execution has none, and skips both. */
  async takeOver(): Promise<void> {
    const { attempt, isLocal, currentAttemptScheduledTimestampMs, heartbeatTimeoutMs = 0 } = this.context.info;
    if (isLocal) return;
    if (attempt > 1 || runOf(this.context).runId !== this.args.origin) await this.outbox.flush();
    // A paused worker is still handed tasks, and finds them when it wakes. Others may have done them by then.
    else if (Date.now() - currentAttemptScheduledTimestampMs < heartbeatTimeoutMs) return;
    await this.recall();
  }

  /** Asks the run what it remembers, and stops here if the step has gone to a newer execution, has ended or is cancelled. */
  async recall(): Promise<void> {
    const memory = await this.query<StepMemory | null>(QUERY.memory);
    if (memory) this.memory = memory;
    else this.stop("replaced");
    this.signal.throwIfAborted();
  }

  async input(): Promise<StepInput> {
    const input = this.args.input ?? (await this.query<StepInput | undefined>(QUERY.input));
    if (!input) throw new RunUnreachable("The run no longer waits for this step.");
    return input;
  }

  /** Starts the attempt's clock. */
  limitTo(timeoutMs: number): void {
    this.deadline = setTimeout(() => this.stop("timeout"), Math.min(timeoutMs, 2 ** 31 - 1));
  }

  /** Sets how long the work may go on once the worker is shutting down. At first that is not at all. */
  onShutdownWait(ms: number): void {
    this.drainMs = ms;
    clearTimeout(this.drain);
    this.drain = undefined;
    if (this.context.cancellationSignal.aborted) this.heedTemporal();
  }

  /** Settles like `work`, or rejects when the execution is stopped, even if `work` ignores the signal. */
  race<T>(work: T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(this.signal.reason);
      if (this.signal.aborted) abort();
      this.signal.addEventListener("abort", abort, { once: true });
      Promise.resolve(work)
        .then(resolve, reject)
        .finally(() => this.signal.removeEventListener("abort", abort));
    });
  }

  stop(reason: StopReason): void {
    this.stopped ??= reason;
    this.controller.abort(new DOMException(`The attempt was stopped (${reason}).`, "AbortError"));
  }

  close(): void {
    this.load.executions--;
    clearTimeout(this.heartbeats);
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
    const answer = callRun(this.context, (run) =>
      run.query<T, [string, number]>(name, this.args.step, this.context.info.attempt),
    );
    return this.race(
      answer.catch((cause: unknown) => {
        throw new RunUnreachable(`The run could not be queried: ${cause}`, { cause });
      }),
    );
  }
}
