import type { LimitReading } from "../../src/models/rate-limit-headers.js";

const MINUTE_MS = 60_000;
/** No provider is known to enforce a limit over less than this. */
const SHORTEST_WINDOW_MS = 1_000;
/** A worker leaves alone what comes back in `ms`, but at most these shares of the limit, and of what is usable at once. */
const RESERVE = { ms: 2_000, ofLimit: 0.1, ofUsable: 0.7 };

/** A request, by its number on this worker, with what it counts as in the limit's unit. */
export interface Spending {
  number: number;
  at: number;
  amount: number;
}

/**
 * What is left of one limit: the provider's last word, plus what has come back since, less what this worker has sent.
 *
 * Workers do not know of each other, and each takes all that comes back to be its own. The reserve absorbs that mistake
 * until the next reply, whose lower figure makes the worker wait for longer. So together they settle at the limit.
 */
export class Allowance {
  private last?: LimitReading & Spending & { perMs: number };
  /** The requests that `last` does not include. */
  private later: Spending[] = [];
  /** The `remaining` at which the provider has begun to refuse. It is high where a limit is enforced by the second. */
  private floor = 0;

  get limit(): number {
    return this.last?.limit ?? Number.POSITIVE_INFINITY;
  }

  /** How long the provider takes to give back this much. */
  refillMs(amount: number): number {
    return this.last ? amount / this.last.perMs : 0;
  }

  /** A batch's row leaves twice the reserve, so that other calls find room on any worker. */
  waitMs(now: number, amount: number, isBatchRow: boolean): number {
    if (!this.last) return 0;
    const { limit, resetMs, perMs } = this.last;
    // Without a reset time, `remaining` may be of a shorter window than `limit`, and never reach a reserve.
    const usual =
      resetMs === undefined ? 0 : Math.min(limit * RESERVE.ofLimit, Math.max(perMs * RESERVE.ms, amount * 2));
    const reserve = Math.min(usual * (isBatchRow ? 2 : 1), (limit - this.floor) * RESERVE.ofUsable);
    const needed = Math.min(limit, this.floor + reserve + amount);

    let { remaining: left, at } = this.last;
    for (const next of [...this.later, { at: now, amount: 0 }]) {
      // The provider takes nothing for a request that is larger than the whole limit.
      left = Math.min(limit, left + (next.at - at) * perMs) - (next.amount > limit ? 0 : next.amount);
      at = next.at;
    }
    return Math.max(0, (needed - left) / perMs);
  }

  spend(spending: Spending): void {
    this.later.push(spending);
    while ((this.later[0]?.at ?? spending.at) < spending.at - MINUTE_MS) this.later.shift();
  }

  giveBack(number: number): void {
    this.later = this.later.filter((spending) => spending.number !== number);
  }

  accepted(request: Spending, reading: LimitReading): void {
    this.read(request, reading);
    this.floor = Math.min(this.floor, reading.remaining + 1);
  }

  /** The provider would have taken the request after `retryAfterMs`, which shows how much of the limit is usable at once. */
  refused(request: Spending, reading: LimitReading, retryAfterMs = SHORTEST_WINDOW_MS): void {
    this.read(request, reading);
    if (!refillsSteadily(reading)) return;
    const { limit, remaining } = reading;
    const perMs = limit / MINUTE_MS;
    const floor = remaining + retryAfterMs * perMs - request.amount;
    this.floor = Math.max(0, Math.min(floor, limit - SHORTEST_WINDOW_MS * perMs));
  }

  forgetRefusals(): void {
    this.floor = 0;
  }

  /** A reading is as old as its request, since a reply can come long after it was counted. */
  private read(request: Spending, reading: LimitReading): void {
    if (this.last && request.number < this.last.number) return;
    const { limit, remaining, resetMs } = reading;
    // Not every limit is for a minute: some servers put a day's in these headers.
    const perMs = resetMs && remaining < limit ? (limit - remaining) / resetMs : limit / MINUTE_MS;
    this.last = { ...reading, ...request, perMs };
    this.later = this.later.filter(({ number }) => number > request.number);
  }
}

/** Whether the figures fit a minute's limit that comes back little by little, as OpenAI's does. */
function refillsSteadily({ limit, remaining, resetMs }: LimitReading): boolean {
  const used = limit - remaining;
  return resetMs !== undefined && Math.abs(used - (resetMs * limit) / MINUTE_MS) <= 1 + used / 10;
}
