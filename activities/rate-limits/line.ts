import { addAbortListener } from "node:events";
import { Requeue } from "../execution/requeue.js";
import { type Demand, Throttle, type Ticket } from "./throttle.js";

/** A timer is set again at least this often, which also keeps it within what `setTimeout` takes. */
const LONGEST_SLEEP_MS = 60_000;

/** The call cannot wait on this worker, and goes back to the task queue for a while. */
export class NoPlaceInLine extends Requeue {
  static readonly code = "rate_limited";

  /** It comes back when about half of a line that takes `lineMs` has gone. */
  constructor(lineMs: number) {
    const delayMs = Math.round(Math.min(60_000, Math.max(2_000, lineMs / 2)) * (0.5 + Math.random()));
    super(NoPlaceInLine.code, "Waiting for room under the provider's rate limit.", { delayMs });
  }
}

export interface Place extends Demand {
  /** When the call's step was scheduled. A call keeps its place by this through refusals and hand-overs. */
  since: number;
}

interface Waiter extends Place {
  settle(outcome: { ticket: Ticket } | { error: unknown }): void;
}

function goesBefore(a: Place, b: Place): boolean {
  return a.isBatchRow === b.isBatchRow ? a.since < b.since : b.isBatchRow;
}

/** The calls of one worker that wait for one model's rate limit under one key: a batch's rows last, and the oldest first. */
export class Line {
  readonly throttle = new Throttle();
  private readonly waiters: Waiter[] = [];
  private timer?: NodeJS.Timeout;

  get length(): number {
    return this.waiters.length;
  }

  get last(): Place | undefined {
    return this.waiters.at(-1);
  }

  expectedWaitMs(place: Place): number {
    const ahead = this.waiters.filter((waiter) => !goesBefore(place, waiter));
    const first = this.throttle.waitMs(performance.now(), ahead[0] ?? place);
    return ahead.reduce((sum, { tokens }) => sum + this.throttle.spacingMs(tokens), first);
  }

  /** Gives a ticket if the call need not wait at all. */
  pass(place: Place): Ticket | undefined {
    const now = performance.now();
    const [first] = this.waiters;
    if ((first && !goesBefore(place, first)) || this.throttle.waitMs(now, place) > 0) return undefined;
    return this.throttle.take(now, place.tokens, false);
  }

  /** Waits for a ticket. It rejects as soon as `signal` fires, and with `NoPlaceInLine` after `patienceMs`. */
  async wait(place: Place, signal: AbortSignal, patienceMs: number): Promise<Ticket> {
    signal.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<Ticket>();
    const waiter: Waiter = {
      ...place,
      settle: (outcome) => ("ticket" in outcome ? resolve(outcome.ticket) : reject(outcome.error)),
    };
    this.waiters.splice(this.waiters.findLastIndex((other) => !goesBefore(place, other)) + 1, 0, waiter);
    using _abort = addAbortListener(signal, () => this.remove(waiter, signal.reason));
    using _patience = setTimeout(() => this.remove(waiter, new NoPlaceInLine(0)), patienceMs);
    this.advance();
    return await promise;
  }

  turnAwayLast(): void {
    const last = this.waiters.at(-1);
    if (last) this.remove(last, new NoPlaceInLine(this.expectedWaitMs(last)));
  }

  /** Lets go the calls whose time has come. Call it when the throttle has learnt something. */
  advance(): void {
    clearTimeout(this.timer);
    for (let first = this.waiters[0]; first; first = this.waiters[0]) {
      const now = performance.now();
      const waitMs = this.throttle.waitMs(now, first);
      if (waitMs > 0) {
        this.timer = setTimeout(() => this.advance(), Math.min(Math.ceil(waitMs), LONGEST_SLEEP_MS));
        return;
      }
      this.waiters.shift();
      first.settle({ ticket: this.throttle.take(now, first.tokens, true) });
    }
  }

  private remove(waiter: Waiter, error: unknown): void {
    const index = this.waiters.indexOf(waiter);
    if (index < 0) return;
    this.waiters.splice(index, 1);
    waiter.settle({ error });
    this.advance();
  }
}
