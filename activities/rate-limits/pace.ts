// The figures here were chosen by running several workers against many kinds of provider: see test/rate-limits/crowd.ts.

/** The share of the pace that is left after a refusal. */
const CUT = 0.7;
/** A refusal after this many accepted requests may be chance, and only brings a pause. */
const LONE_AFTER = 25;
/** Growth for each second, or for each request if they are further apart. It is `seeking` while no ceiling is known. */
const GROWTH = { step: 0.01, most: 0.25, seeking: 0.5 };
/** This many refusals in a row are an outage, or a window that is used up, and say little about the ceiling. */
const OUTAGE_STREAK = 6;
/** While the headers hold requests back, the pace may rise to this many times what is sent, ready for when they stop. */
const HEADROOM = 4;
const SECOND_MS = 1_000;
const FIRST_BACKOFF_MS = 250;
const SHORT_GAP_MS = 100;
const LONGEST_GAP_MS = 30_000;
/** A timer that is this late costs no turn. */
const TIMER_SLACK_MS = 50;
/** Requests that are ready leave this share of the gap apart, so that they catch up. */
const SPREAD = 0.9;

export interface PaceRefusal {
  /** The refused request's number, as `take` gave it. */
  number: number;
  retryAfterMs?: number;
  /** The time between requests that the provider's stated limit allows, or zero if it has stated none. */
  statedGapMs: number;
  /** A random number from 0 to 1, which keeps workers from starting again together. */
  jitter: number;
}

/**
 * The time that a worker leaves between requests, found from refusals alone: none until the first, more after each, and
 * less and less while there are none.
 */
export class Pace {
  gapMs = 0;
  private turnAt = Number.NEGATIVE_INFINITY;
  private leavesAt = Number.NEGATIVE_INFINITY;
  private pausedUntil = 0;
  private sent = 0;
  /** About how many requests went in the second before `at`. */
  private recent = { count: 0, at: 0 };
  /** How many requests had gone when the pace last answered a refusal. Their refusals are old news. */
  private answeredAt = 0;
  private streak = 0;
  private calmSeconds = 0;
  private isSeeking = true;

  waitMs(now: number): number {
    return Math.max(0, this.pausedUntil - now, this.turnAt + this.gapMs - now);
  }

  /** Counts a request, and gives its number. Refusals come quickly, so one that is sent is taken to be accepted. */
  take(now: number, wasHeld: boolean): number {
    const sinceMs = now - this.turnAt;
    this.turnAt = Math.min(now, Math.max(this.turnAt + this.gapMs, now - TIMER_SLACK_MS));
    this.recent = { count: this.recent.count * Math.exp((this.recent.at - now) / SECOND_MS) + 1, at: now };
    if (wasHeld && sinceMs < this.gapMs * HEADROOM + TIMER_SLACK_MS) this.quicken(Math.min(1, sinceMs / SECOND_MS));
    return ++this.sent;
  }

  /** When a request that is ready may leave. If Temporal is slow, those that were let go apart get ready together. */
  spread(now: number, latest: number): number {
    if (this.gapMs === 0) return now;
    this.leavesAt = Math.min(latest, Math.max(now, this.pausedUntil, this.leavesAt + this.gapMs * SPREAD));
    return this.leavesAt;
  }

  isPaused(now: number): boolean {
    return now < this.pausedUntil;
  }

  /** The request was never sent, so the next may have its turn. */
  giveBack(number: number): void {
    if (number === this.sent) this.turnAt -= this.gapMs;
  }

  refused(now: number, { number, retryAfterMs, statedGapMs, jitter }: PaceRefusal): void {
    // A few requests say little of what is possible, and a short Retry-After says that it is more.
    const seenGapMs = Math.min(SECOND_MS / this.recent.count, Math.max(SHORT_GAP_MS, retryAfterMs ?? SECOND_MS));
    if (number > this.answeredAt) this.slowDown(number - this.answeredAt - 1, statedGapMs || seenGapMs);
    const backsOff = retryAfterMs === undefined || this.streak > 0;
    const backoffMs = backsOff ? Math.min(LONGEST_GAP_MS, FIRST_BACKOFF_MS * 2 ** this.streak) : 0;
    const pauseMs = Math.max(retryAfterMs ?? 0, backoffMs) + this.gapMs * (0.5 + jitter);
    this.pausedUntil = Math.max(this.pausedUntil, now + pauseMs);
  }

  forgetRefusals(): void {
    this.gapMs = 0;
  }

  private quicken(seconds: number): void {
    this.calmSeconds += seconds;
    const growth = this.isSeeking ? GROWTH.seeking : Math.min(GROWTH.most, GROWTH.step * (1 + this.calmSeconds));
    this.gapMs /= (1 + growth) ** seconds;
  }

  /** `accepted` counts the requests since the refusal before. */
  private slowDown(accepted: number, likelyGapMs: number): void {
    const isFirst = this.gapMs === 0;
    this.streak = isFirst || accepted > 0 ? 0 : this.streak + 1;
    // Half of what seems possible, as there may be other workers.
    if (isFirst) this.gapMs = 2 * likelyGapMs;
    else if (this.isSeeking || accepted < LONE_AFTER) this.gapMs /= CUT;
    this.gapMs = Math.min(LONGEST_GAP_MS, this.gapMs);
    this.isSeeking = isFirst || this.streak >= OUTAGE_STREAK;
    this.calmSeconds = 0;
    this.answeredAt = this.sent;
  }
}
