import { z } from "zod";
import { type ChatStage, chatStage } from "../chat-stage.js";
import { chooseCut } from "../cut-points.js";
import { exchangesOf } from "../exchanges.js";
import { checkOptions, functionOption } from "../options.js";
import { promptMessage, turnMessages } from "../prompt.js";
import type { ChatMessage, ChatRequest, TurnType } from "../request.js";
import { countMessages, type TokenCounter, tokenCounter } from "../tokens.js";

export interface HistoryBudgetOptions {
  /** One budget for the whole prompt, or one for each turn type. Default 4,000, 12,000 and 20,000. */
  tokens?: number | Partial<Record<TurnType, number>>;
  /** Default: OpenAI's `o200k_base` tokenizer. */
  count?: TokenCounter;
}

const BUDGETS: Record<TurnType, number> = { routine: 4_000, new_question: 12_000, error_recovery: 20_000 };

/** It has no figures, so it is true of every cut and the same in every turn. */
const NOTE: ChatMessage = { role: "system", content: "Earlier messages of this conversation were left out." };

/** Keeps the prompt within a budget by leaving out the oldest exchanges, at points that keep the cache warm. */
export function historyBudget(options: HistoryBudgetOptions = {}): ChatStage {
  const positive = z.number().positive();
  const byTurnType = z.partialRecord(z.enum(Object.keys(BUDGETS)), positive);
  checkOptions(
    "historyBudget",
    { tokens: z.union([positive, byTurnType]).optional(), count: functionOption.optional() },
    options,
  );
  const { tokens } = options;

  return chatStage(
    "historyBudget",
    async (request, { warn }) => {
      const budget = typeof tokens === "number" ? tokens : (tokens?.[request.turnType] ?? BUDGETS[request.turnType]);
      const used = trim(request, budget, await tokenCounter(options.count));
      request.metadata["historyBudget.tokens"] = used;
      if (used > budget) warn("over_budget", `What must be kept takes ${used} tokens, and the budget is ${budget}.`);
    },
    { local: true, failOpen: true },
  );
}

/** Returns the size of the prompt that is left. */
function trim(request: ChatRequest, budget: number, count: TokenCounter): number {
  const { messages } = request;
  const tokens = messages.map((message) => count(promptMessage(message).content));
  const total = (indexes: number[]): number => indexes.reduce((sum, index) => sum + (tokens[index] ?? 0), 0);
  const exchanges = exchangesOf(messages);
  const trimmable = new Set(exchanges.flat());
  const pinned = total([...messages.keys()].filter((index) => !trimmable.has(index)));
  const turn = countMessages(turnMessages(request), count);
  const note = count(NOTE.content);

  const cut = chooseCut(exchanges.map(total), { budget, pinned, turn, note });
  const dropped = new Set(exchanges.slice(0, cut).flat());
  const firstKept = cut > 0 ? exchanges[cut]?.[0] : undefined;
  request.messages = messages.flatMap((message, index) => {
    if (dropped.has(index)) return [];
    return index === firstKept ? [NOTE, message] : [message];
  });
  const marked = new Set(request.cacheBreakpoints.map(({ afterMessageIndex }) => messages[afterMessageIndex]));
  request.cacheBreakpoints = request.messages.flatMap((message, afterMessageIndex) =>
    marked.has(message) ? [{ afterMessageIndex }] : [],
  );
  request.metadata["historyBudget.dropped"] = dropped.size;
  return pinned + (cut > 0 ? note : 0) + total(exchanges.slice(cut).flat()) + turn;
}
