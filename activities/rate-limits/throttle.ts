import type { ModelErrorDetails } from "../../src/models/model-error.js";
import type { RateLimits } from "../../src/models/rate-limit-headers.js";
import { LONGEST_RETRY_AFTER_MS } from "../execution/retry.js";
import { Allowance } from "./allowance.js";
import { Burst } from "./burst.js";
import { Pace } from "./pace.js";

const SECOND_MS = 1_000;
const MINUTE_MS = 60_000;
/** What refusals have taught is dropped when nothing has been held back or refused for this long. */
const FORGET_MS = 60_000;
/** A request that has been announced is not held for long, since a crash then would cost an attempt. */
const LAST_HOLD_MS = 8_000;
/** A provider that has refused every request for this long is more than busy. */
export const STALLED_MS = 600_000;

/** What a request asks of a rate limit. */
export interface Demand {
  /** An estimate. */
  tokens: number;
  isBatchRow: boolean;
}

/** A request that has been let go. */
export interface Ticket {
  number: number;
  at: number;
  tokens: number;
  /** Once the request is ready: the time by which it leaves, whatever happens. */
  latest?: number;
}

export type Refusal = Pick<ModelErrorDetails, "retryAfterMs" | "rateLimits">;

/** Decides when one worker may send its next request to one model with one key. It has no clock, and is told the time. */
export class Throttle {
  private readonly requests = new Allowance();
  private readonly tokens = new Allowance();
  private readonly pace = new Pace();
  private readonly burst = new Burst();
  /** When a request was last held back or refused. */
  private limitedAt = 0;
  /** Since when every request has been refused. */
  private refusedSince?: number;

  get tokenLimit(): number {
    return this.tokens.limit;
  }

  /** Two seconds' share of the stated limit or, after a refusal, one second's worth of the pace. */
  private get safeBurst(): number {
    if (this.pace.gapMs > 0) return Math.max(2, SECOND_MS / this.spacingMs(0));
    return Math.max(8, (2 * SECOND_MS * this.requests.limit) / MINUTE_MS);
  }

  /** Zero until the headers show that a limit is near, or a request is refused. */
  waitMs(now: number, { tokens, isBatchRow }: Demand): number {
    if (this.isStalled(now)) return 0;
    return Math.max(
      this.pace.waitMs(now),
      this.burst.waitMs(now, this.safeBurst),
      this.requests.waitMs(now, 1, isBatchRow),
      this.tokens.waitMs(now, tokens, isBatchRow),
    );
  }

  /** About how much one such request adds to the wait of those behind it. */
  spacingMs(tokens: number): number {
    return Math.max(this.pace.gapMs, this.requests.refillMs(1), this.tokens.refillMs(tokens));
  }

  /** Nothing is held back any more, so that each call can use up its retries and fail in the provider's words. */
  isStalled(now: number): boolean {
    return now - (this.refusedSince ?? now) >= STALLED_MS;
  }

  take(now: number, tokens: number, wasHeld: boolean): Ticket {
    if (wasHeld) this.limitedAt = now;
    if (now - this.limitedAt > FORGET_MS) {
      for (const part of [this.pace, this.requests, this.tokens]) part.forgetRefusals();
      this.refusedSince = undefined;
    }
    const ticket = { number: this.pace.take(now, wasHeld), at: now, tokens };
    this.burst.take(now, ticket.number, this.safeBurst);
    this.requests.spend({ ...ticket, amount: 1 });
    this.tokens.spend({ ...ticket, amount: tokens });
    return ticket;
  }

  /** Call it when the request is ready to be sent. The ticket that it gives says when to, which is mostly now. */
  ready(now: number, ticket: Ticket): Ticket {
    const { latest = now + LAST_HOLD_MS } = ticket;
    const at = this.isStalled(now) ? now : this.pace.spread(now, latest);
    this.burst.sent(at, ticket.number);
    return { ...ticket, at, latest };
  }

  /** Whether a refusal has come while the request was held, so that `ready` should be asked again. */
  isOvertaken(now: number, { latest = now }: Ticket): boolean {
    return now < latest && this.pace.isPaused(now) && !this.isStalled(now);
  }

  /** The request was never sent. */
  giveBack({ number }: Ticket): void {
    for (const part of [this.pace, this.burst, this.requests, this.tokens]) part.giveBack(number);
  }

  accepted(ticket: Ticket, { requests, tokens }: RateLimits): void {
    this.burst.accepted(ticket.number, this.safeBurst);
    if (requests) this.requests.accepted({ ...ticket, amount: 1 }, requests);
    if (tokens) this.tokens.accepted({ ...ticket, amount: ticket.tokens }, tokens);
  }

  /** A request has ended in anything but a refusal. Headers do not show that: a refusal can come inside a stream. */
  served(): void {
    this.refusedSince = undefined;
  }

  /** `jitter` is a random number from 0 to 1. */
  refused(now: number, ticket: Ticket, refusal: Refusal, jitter: number): void {
    const { requests, tokens } = refusal.rateLimits ?? {};
    const retryAfterMs = refusal.retryAfterMs && Math.min(refusal.retryAfterMs, LONGEST_RETRY_AFTER_MS);
    this.refusedSince ??= now;
    this.limitedAt = now;
    this.burst.refused(ticket.number);
    if (requests) this.requests.refused({ ...ticket, amount: 1 }, requests, retryAfterMs);
    if (tokens) this.tokens.refused({ ...ticket, amount: ticket.tokens }, tokens, retryAfterMs);
    const statedGapMs = MINUTE_MS * Math.max(1 / this.requests.limit, ticket.tokens / this.tokens.limit);
    this.pace.refused(now, { number: ticket.number, retryAfterMs, statedGapMs, jitter });
  }
}
