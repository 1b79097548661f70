import { z } from "zod";
import type { TokenUsage } from "../../protocol/usage.js";
import { lenient } from "../fault.js";
import { tokenUsage } from "../round.js";

const count = lenient(z.number().nonnegative());

const usageShape = z.object({
  prompt_tokens: z.number().nonnegative(),
  completion_tokens: count,
  total_tokens: count,
  prompt_tokens_details: lenient(z.object({ cached_tokens: count, cache_write_tokens: count })),
  completion_tokens_details: lenient(z.object({ reasoning_tokens: count })),
  reasoning_tokens: count,
  cached_tokens: count,
  num_cached_tokens: count,
  prompt_cache_hit_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
});

/**
 * Usage in which reasoning is part of the output, and the cache part of the input. Some servers count either apart, which
 * shows in a total that is more than the prompt and the completion together.
 */
export function billedUsage(reported: unknown): TokenUsage | undefined {
  const usage = usageShape.safeParse(reported).data;
  if (!usage) return undefined;
  const { prompt_tokens: prompt, completion_tokens: completion, total_tokens: total } = usage;
  if (completion === undefined && total === undefined) return undefined;
  const cacheRead =
    usage.prompt_tokens_details?.cached_tokens ??
    usage.num_cached_tokens ??
    usage.prompt_cache_hit_tokens ??
    usage.cache_read_input_tokens ??
    usage.cached_tokens;
  const cacheWrite = usage.prompt_tokens_details?.cache_write_tokens ?? usage.cache_creation_input_tokens;
  const thought = usage.completion_tokens_details?.reasoning_tokens ?? usage.reasoning_tokens;
  const written = completion ?? 0;

  const apartWithoutTotal = thought !== undefined && thought > written ? thought : 0;
  const apart = total ? Math.max(0, total - prompt - written) : apartWithoutTotal;
  const isCache = apart !== thought && apart === (cacheRead ?? 0) + (cacheWrite ?? 0);
  const [input, output] = isCache ? [prompt + apart, written] : [prompt, written + apart];
  const reasoning = thought || (output > written ? apart : thought);
  return tokenUsage({ input, output, reasoning: reasoning && Math.min(reasoning, output), cacheRead, cacheWrite });
}
