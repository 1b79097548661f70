import type { Citation, Message, ToolCall } from "../protocol/transcript.js";
import type { TokenUsage } from "../protocol/usage.js";
import type { HostedTool, LlmRequest } from "./model.js";
import { ModelError, type ModelErrorDetails } from "./model-error.js";
import { splitUnopenedThinking } from "./think-tags.js";

export interface FunctionDeclaration {
  name: string;
  description: string;
  parameters: Record<string, unknown>;
}

/** One request to a provider: checked, with the conversation in one list and every schema as JSON Schema. */
export interface RoundRequest extends Omit<LlmRequest<unknown>, "outputSchema" | "userMessage" | "tools"> {
  model: string;
  messages: Message[];
  functions: FunctionDeclaration[];
  hostedTools: HostedTool[];
  jsonSchema?: Record<string, unknown>;
}

/** What a provider sent back, before anything is judged or parsed. */
export interface Round {
  /** All that the model wrote for its reader. */
  text: string;
  /** The part of `text` that is the final answer, where the provider tells them apart. */
  answer?: string;
  /** The reasoning that the provider showed. */
  reasoning?: string;
  /** In the order in which they came. A source may be among them more than once. */
  citations?: Citation[];
  /** With their arguments as the model wrote them. */
  toolCalls: ToolCall[];
  stop: "done" | "length" | "content_filter" | "refusal";
  providerState?: unknown;
  tokenUsage?: TokenUsage;
  responseId?: string;
}

/** Why a round can be neither answered from nor continued, if that is so. */
export function roundFailure(round: Round): ModelError | undefined {
  const { text, answer = text, toolCalls, stop, tokenUsage, responseId } = round;
  const details = { text: text || toolCalls.at(-1)?.arguments || "", tokenUsage, responseId };
  const empty = answer.trim() === "" && toolCalls.length === 0;
  switch (stop) {
    case "refusal":
      return new ModelError("refusal", `The model refused to answer${text ? `: ${text}` : "."}`, details);
    case "content_filter":
      return new ModelError("content_filter", "The provider's content filter stopped the answer.", details);
    case "length":
      return empty
        ? new ModelError(
            "no_answer",
            "The model reached its output limit before it began to answer. Raise maxOutputTokens or lower reasoningEffort.",
            details,
          )
        : new ModelError("truncated", "The output limit cut the answer off. Raise maxOutputTokens.", details);
    case "done":
      return empty ? new ModelError("no_answer", "The model finished without an answer.", details) : undefined;
  }
}

/** Models sometimes end with an empty turn once their tool has run, and mostly answer when they are asked again. */
export function isEmptyAfterTool({ text, answer = text, toolCalls, stop }: Round, { messages }: RoundRequest): boolean {
  return stop === "done" && toolCalls.length === 0 && answer.trim() === "" && messages.at(-1)?.role === "tool";
}

/** Takes reasoning that only a closing tag marks out of the answer. It stays in `text`, which has been streamed. */
export function withoutUnopenedThinking(round: Round, { jsonSchema }: RoundRequest): Round {
  const late = round.reasoning ? undefined : splitUnopenedThinking(round.answer ?? round.text, Boolean(jsonSchema));
  return late ? { ...round, answer: late.text, reasoning: late.reasoning } : round;
}

export function unreadableReply(source: string, why: string, details?: ModelErrorDetails): ModelError {
  return new ModelError("no_answer", `${source}: Restage cannot read this reply: ${why}.`, details);
}

export function unsupportedOutput(source: string, what: string, details: ModelErrorDetails): ModelError {
  const message = `${source}: the model answered with ${what}, which Restage does not support. It reads text and function calls, so leave out the tool or setting that asks for this.`;
  return new ModelError("invalid_request", message, details);
}

/** A `TokenUsage` without the counts that the provider left out, or nothing if it left out a total. */
export function tokenUsage(counts: { [Field in keyof TokenUsage]?: number | null }): TokenUsage | undefined {
  const { input, output } = counts;
  if (typeof input !== "number" || typeof output !== "number") return undefined;
  const usage: TokenUsage = { input, output };
  for (const field of ["reasoning", "cacheRead", "cacheWrite"] as const) {
    const count = counts[field];
    if (typeof count === "number") usage[field] = count;
  }
  return usage;
}
