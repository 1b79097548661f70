import { z } from "zod";
import type { Model } from "../../models/model.js";
import { LEFT_OUT_NOTE } from "../../protocol/session/turn.js";
import { type ChatStage, chatStage } from "../chat-stage.js";
import { chooseCut } from "../cut-points.js";
import { exchangesOf } from "../exchanges.js";
import { checkOptions, functionOption } from "../options.js";
import { promptMessages, turnMessages } from "../prompt.js";
import type { ChatMessage, ChatRequest, TurnType } from "../request.js";
import { countMessages, type TokenCounter, tokenCounter } from "../tokens.js";

export interface HistoryBudgetOptions {
  /** One budget for the whole prompt, or one for each turn type. Default 4,000, 12,000 and 20,000. */
  tokens?: number | Partial<Record<TurnType, number>>;
  /** Default: OpenAI's `o200k_base` tokenizer. */
  count?: TokenCounter;
  /** In a session, this model sums up what is left out, once for each cut. With a list, the rest are fallbacks. */
  summarise?: Model | readonly Model[];
}

const BUDGETS: Record<TurnType, number> = { routine: 4_000, new_question: 12_000, error_recovery: 20_000 };
/** The part of the budget that is kept free for a summary. */
const SUMMARY_SHARE = 0.1;

/** Keeps the prompt within a budget by leaving out the oldest exchanges, at points that keep the cache warm. */
export function historyBudget(options: HistoryBudgetOptions = {}): ChatStage {
  const positive = z.number().positive();
  const byTurnType = z.partialRecord(z.enum(Object.keys(BUDGETS)), positive);
  const model = z.object({ respond: functionOption });
  checkOptions(
    "historyBudget",
    {
      tokens: z.union([positive, byTurnType]).optional(),
      count: functionOption.optional(),
      summarise: z.union([model, z.array(model).min(1)], "expected a model, or a list of them").optional(),
    },
    options,
  );
  const { tokens, summarise } = options;
  const budgetOf = ({ turnType }: ChatRequest): number =>
    typeof tokens === "number" ? tokens : (tokens?.[turnType] ?? BUDGETS[turnType]);
  const summaryTokens = (request: ChatRequest): number => budgetOf(request) * SUMMARY_SHARE;

  const stage = chatStage(
    "historyBudget",
    async (request, { warn }) => {
      const budget = budgetOf(request);
      const inSession = request.messages.some(({ turn }) => turn !== undefined);
      const summaryRoom = summarise && inSession ? summaryTokens(request) : undefined;
      const { used, dropped } = trim(request, { budget, summaryRoom }, await tokenCounter(options.count));
      Object.assign(request.metadata, { "historyBudget.dropped": dropped, "historyBudget.tokens": used });
      if (used > budget) warn("over_budget", `What must be kept takes ${used} tokens, and the budget is ${budget}.`);
      if (summarise && !inSession && dropped > 0) {
        warn("not_summarised", "Only a session can keep a summary from turn to turn, so none was made.");
      }
    },
    { local: true, failOpen: true },
  );
  return summarise ? { ...stage, summariser: { model: summarise, tokens: summaryTokens } } : stage;
}

/** Gives the size of the prompt that is left, and how many messages went. `summaryRoom` is set if a summary follows. */
function trim(
  request: ChatRequest,
  { budget, summaryRoom }: { budget: number; summaryRoom?: number },
  count: TokenCounter,
): { used: number; dropped: number } {
  const { messages } = request;
  const tokens = promptMessages(messages).map((sent) => countMessages(sent, count));
  const total = (indexes: number[]): number => indexes.reduce((sum, index) => sum + (tokens[index] ?? 0), 0);
  const exchanges = exchangesOf(messages);
  const trimmable = new Set(exchanges.flat());
  const noteAt = messages.findIndex(({ summary }) => summary);
  const pinned = total([...messages.keys()].filter((index) => !trimmable.has(index) && index !== noteAt));
  const turn = countMessages(turnMessages(request), count);
  const oldNote = total([noteAt]);
  const note = Math.max(oldNote, summaryRoom ?? 0, count(LEFT_OUT_NOTE));

  // The note of an earlier cut is sent in any case, and a new one takes its place.
  const cut = chooseCut(exchanges.map(total), { budget, pinned, turn: turn + oldNote, note: note - oldNote });
  const used = pinned + (cut > 0 ? note : oldNote) + total(exchanges.slice(cut).flat()) + turn;
  if (cut === 0) return { used, dropped: 0 };

  const dropped = new Set(exchanges.slice(0, cut).flat());
  const firstKept = exchanges[cut]?.[0] ?? -1;
  const standIn: ChatMessage = messages[noteAt] ?? { role: "system", content: LEFT_OUT_NOTE, summary: true };
  // A session forgets all before the note's `turn`. Where a summary follows, only that may move it.
  const firstTurn = summaryRoom === undefined ? messages[firstKept]?.turn : undefined;
  request.messages = messages.flatMap((message, index) => {
    if (dropped.has(index) || index === noteAt) return [];
    if (index !== firstKept) return [message];
    return [firstTurn === undefined ? standIn : { ...standIn, turn: firstTurn }, message];
  });
  const marked = new Set(request.cacheBreakpoints.map(({ afterMessageIndex }) => messages[afterMessageIndex]));
  request.cacheBreakpoints = request.messages.flatMap((message, afterMessageIndex) =>
    marked.has(message) ? [{ afterMessageIndex }] : [],
  );
  return { used, dropped: dropped.size };
}
