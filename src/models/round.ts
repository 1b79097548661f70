import type { Citation, Message, ToolCall } from "../protocol/transcript.js";
import type { TokenUsage } from "../protocol/usage.js";
import type { HostedTool, LlmRequest } from "./model.js";
import { ModelError } from "./model-error.js";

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
  const empty = answer === "" && toolCalls.length === 0;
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
