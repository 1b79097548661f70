/** Where one of a provider's limits stood when it took a request. */
export interface LimitReading {
  limit: number;
  remaining: number;
  /** The time until all of the limit is there again. */
  resetMs?: number;
}

/** What a provider said of its limits for one key and model. */
export interface RateLimits {
  requests?: LimitReading;
  tokens?: LimitReading;
}

/** Header names are in lower case. */
interface HeaderList {
  get(name: string): string | null | undefined;
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|s|m|h)/g;

/** Reads OpenAI's `x-ratelimit-*` headers. A limit whose figures are missing or make no sense, like Azure's -1, is left out. */
export function readRateLimits(headers: HeaderList | undefined): RateLimits | undefined {
  const [requests, tokens] = (["requests", "tokens"] as const).map((unit): LimitReading | undefined => {
    const header = (name: string): string => headers?.get(`x-ratelimit-${name}-${unit}`) ?? "";
    const limit = Number.parseFloat(header("limit"));
    const remaining = Number.parseFloat(header("remaining"));
    if (!(Number.isFinite(limit) && limit > 0 && remaining >= 0 && remaining <= limit)) return undefined;
    return { limit, remaining, resetMs: durationMs(header("reset")) };
  });
  return (requests ?? tokens) && { requests, tokens };
}

/** Tells a request's `onRateLimits` what the headers of its reply say, if they say anything. */
export function reportRateLimits(headers: HeaderList | undefined, listener?: (limits: RateLimits) => void): void {
  const limits = listener && readRateLimits(headers);
  if (limits) listener(limits);
}

/** Takes `12ms`, `1.5s` and `6m0s`. A bare number is seconds on some servers and a date on others, so it is not read. */
function durationMs(text: string): number | undefined {
  if (text === "" || text.replace(DURATION_PART, "") !== "") return undefined;
  return [...text.matchAll(DURATION_PART)].reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit] ?? 0),
    0,
  );
}
