/** Tokens that a provider counted. `cacheRead` and `cacheWrite` are part of `input`; `reasoning` is part of `output`. */
export interface TokenUsage {
  input: number;
  output: number;
  reasoning?: number;
  cacheRead?: number;
  cacheWrite?: number;
  /** Set when a request may have been billed and its count never arrived: the figures are then a lower bound. */
  unknown?: boolean;
  /** Set when some of it was counted by the simulator of `restage dev`, whose answers are made up. */
  simulated?: boolean;
}

export const NO_USAGE: Readonly<TokenUsage> = { input: 0, output: 0 };
export const UNKNOWN_USAGE: Readonly<TokenUsage> = { input: 0, output: 0, unknown: true };

/** The sum of some usages. An optional field appears in it when it appears in any of them. */
export function sumUsage(usages: Iterable<TokenUsage | undefined>): TokenUsage {
  const sum: TokenUsage = { ...NO_USAGE };
  for (const usage of usages) {
    if (!usage) continue;
    for (const field of ["input", "output", "reasoning", "cacheRead", "cacheWrite"] as const) {
      const count = usage[field];
      if (count !== undefined) sum[field] = (sum[field] ?? 0) + count;
    }
    if (usage.unknown) sum.unknown = true;
    if (usage.simulated) sum.simulated = true;
  }
  return sum;
}

export function totalTokens(usage: TokenUsage | undefined): number {
  return usage ? usage.input + usage.output : 0;
}
