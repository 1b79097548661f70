import { z } from "zod";
import type { Model } from "../models/model.js";
import { checkOptions, functionOption } from "./options.js";
import { promptOf } from "./prompt.js";
import type { RouteDecision, Router } from "./router.js";
import { countMessages, type TokenCounter, tokenCounter } from "./tokens.js";

export interface Tier {
  model: Model;
  /** The most complex prompt that the model should get. Leave it out of the last tier for no limit. */
  upTo?: number;
}

export interface ByComplexityOptions {
  /** From the cheapest to the most capable. */
  tiers: readonly Tier[];
  /** Default: OpenAI's `o200k_base` tokenizer. */
  count?: TokenCounter;
}

const tiersSchema = z
  .array(z.strictObject({ model: z.object({ respond: functionOption }), upTo: z.number().positive().optional() }))
  .min(1)
  .refine(
    (tiers) => tiers.slice(1).every((tier, index) => limitOf(tier) > limitOf(tiers[index])),
    "each tier's upTo must be above the one before",
  );

/** Picks the cheapest tier that covers the final prompt. Complexity is its tokens, with fenced code counted twice. */
export function byComplexity(options: ByComplexityOptions): Router {
  checkOptions("byComplexity", { tiers: tiersSchema, count: functionOption.optional() }, options);
  return {
    models: options.tiers.map(({ model }) => model),
    local: true,
    async route(request) {
      const count = await tokenCounter(options.count);
      const prompt = promptOf(request);
      const code = prompt.flatMap(({ content }) => fencedCode(content)).reduce((sum, text) => sum + count(text), 0);
      return chooseTier(options.tiers, Math.ceil(countMessages(prompt, count) + code));
    },
  };
}

/** Confidence is 0.5 at the border between two tiers, and nears 1 far from any. */
function chooseTier(tiers: readonly Tier[], complexity: number): RouteDecision {
  const index = tiers.findIndex((tier) => complexity <= limitOf(tier));
  const tier = tiers[index];
  if (!tier) return { reason: `complexity ${complexity} is above every tier` };

  const below = tiers[index - 1]?.upTo ?? 0;
  const closeness = Math.max(complexity / limitOf(tier), below && below / complexity);
  return {
    model: tier.model,
    reason: `complexity ${complexity} is ${tier.upTo ? `within ${tier.upTo}` : `above ${below}`}`,
    confidence: Math.round(100 - 50 * closeness) / 100,
  };
}

function limitOf(tier: { upTo?: number } | undefined): number {
  return tier?.upTo ?? Number.POSITIVE_INFINITY;
}

function fencedCode(text: string): string[] {
  return text.split("```").filter((_, index) => index % 2 === 1);
}
