import type { HttpError } from "./reply.js";

/** Limits for each key and model. A refused request counts as a request, and uses no tokens. */
export interface RateLimit {
  requestsPerMinute?: number;
  /** A request counts as the larger of its input and its output limit. */
  tokensPerMinute?: number;
  /** The span whose share of a limit may be used at once. Default 60,000. With 1,000 it is enforced by the second. */
  windowMs?: number;
  /** `"unknown"` sends -1 for every figure, as Azure can. `"none"` leaves out `retry-after` too. Default `"openai"`. */
  headers?: "openai" | "unknown" | "none";
}

export interface Verdict {
  headers: Record<string, string>;
  refusal?: HttpError;
}

const MINUTE_MS = 60_000;

/** Fills at a steady rate. It can be overdrawn, by at most what it holds. */
class Bucket {
  private level: number;
  private at = 0;

  constructor(
    private readonly size: number,
    private readonly perMs: number,
  ) {
    this.level = size;
  }

  levelAt(now: number): number {
    return Math.min(this.size, this.level + (now - this.at) * this.perMs);
  }

  /** More than the bucket holds needs a full one. */
  msUntil(amount: number, now: number): number {
    return Math.max(0, Math.ceil((Math.min(amount, this.size) - this.levelAt(now)) / this.perMs));
  }

  take(amount: number, now: number): void {
    this.level = Math.max(-Math.max(this.size, amount), this.levelAt(now) - amount);
    this.at = now;
  }
}

/** One limit of one key and model. The headers tell of the minute, even where a shorter window is what refuses. */
interface Meter {
  unit: "requests" | "tokens";
  limit: number;
  minute: Bucket;
  window: Bucket;
}

/** Decides which requests are refused. It is told the time, so that it also serves tests that have no clock. */
export class RateLimiter {
  private readonly meters = new Map<string, Meter[]>();

  constructor(private readonly options: RateLimit) {
    for (const field of ["requestsPerMinute", "tokensPerMinute", "windowMs"] as const) {
      const value = options[field];
      if (value !== undefined && !(Number.isFinite(value) && value > 0)) {
        throw new TypeError(`rateLimit.${field} must be a number above 0, not ${value}.`);
      }
    }
  }

  judge({ key, model, tokens }: { key: string; model: string; tokens: number }, now: number): Verdict {
    const meters = this.meters.getOrInsertComputed(JSON.stringify([key, model]), () => this.newMeters());
    const cost = { requests: 1, tokens };
    const exceeded = meters.find(({ unit, limit }) => unit === "tokens" && tokens > limit);
    const short = meters.find(({ unit, window }) => window.msUntil(cost[unit], now) > 0);
    for (const { unit, minute, window } of meters) {
      if ((exceeded || short) && unit === "tokens") continue;
      for (const bucket of [minute, window]) bucket.take(cost[unit], now);
    }

    const headers = Object.fromEntries(meters.flatMap((meter) => this.headersOf(meter, now)));
    const meter = exceeded ?? short;
    if (!meter) return { headers };
    const figures = `for ${model} on ${meter.unit} per min: Limit ${meter.limit}, Requested ${cost[meter.unit]}.`;
    const refusal = { status: 429, code: "rate_limit_exceeded", type: meter.unit };
    if (exceeded) return { headers, refusal: { ...refusal, message: `Request too large ${figures}` } };
    const waitMs = Math.max(...meters.map(({ unit, window }) => window.msUntil(cost[unit], now)));
    const wait = this.options.headers !== "none" && { retryAfterMs: waitMs, retryAfter: Math.ceil(waitMs / 1000) };
    return { headers, refusal: { ...refusal, ...wait, message: `Rate limit reached ${figures}` } };
  }

  private newMeters(): Meter[] {
    const { requestsPerMinute, tokensPerMinute, windowMs = MINUTE_MS } = this.options;
    const meter = (unit: Meter["unit"], limit: number | undefined): Meter[] => {
      if (limit === undefined) return [];
      const perMs = limit / MINUTE_MS;
      const window = new Bucket(Math.max(1, (limit * windowMs) / MINUTE_MS), perMs);
      return [{ unit, limit, minute: new Bucket(limit, perMs), window }];
    };
    return [...meter("requests", requestsPerMinute), ...meter("tokens", tokensPerMinute)];
  }

  private headersOf({ unit, limit, minute }: Meter, now: number): [string, string][] {
    const { headers } = this.options;
    if (headers === "none") return [];
    const remaining = Math.max(0, Math.floor(minute.levelAt(now)));
    return Object.entries({ limit, remaining, reset: duration(minute.msUntil(limit, now)) }).map(([name, value]) => [
      `x-ratelimit-${name}-${unit}`,
      headers === "unknown" ? "-1" : `${value}`,
    ]);
  }
}

/** As Go writes one: `12ms`, `1.5s`, `6m0s`. */
function duration(ms: number): string {
  if (ms < 1000) return `${ms}ms`;
  const seconds = `${(ms % MINUTE_MS) / 1000}s`;
  return ms < MINUTE_MS ? seconds : `${Math.floor(ms / MINUTE_MS)}m${seconds}`;
}
