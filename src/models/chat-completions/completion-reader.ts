import { randomUUID } from "node:crypto";
import type { ChatCompletion, ChatCompletionChunk } from "openai/resources";
import type { ToolCall } from "../../protocol/transcript.js";
import type { TokenUsage } from "../../protocol/usage.js";
import { ModelError } from "../model-error.js";
import { type Round, tokenUsage } from "../round.js";

/** Adds up a stream's chunks. A whole completion reads as a single chunk. */
export class CompletionReader {
  text = "";
  #refusal = "";
  #finishReason: string | undefined;
  #usage: TokenUsage | undefined;
  readonly #calls: ToolCall[] = [];
  readonly #latestAt = new Map<number, ToolCall>();

  /** Gives the text that the chunk adds. */
  read({ choices, usage }: ChatCompletion | ChatCompletionChunk): string {
    this.#usage =
      tokenUsage({
        input: usage?.prompt_tokens,
        output: usage?.completion_tokens,
        reasoning: usage?.completion_tokens_details?.reasoning_tokens,
        cacheRead: usage?.prompt_tokens_details?.cached_tokens,
        cacheWrite: usage?.prompt_tokens_details?.cache_write_tokens,
      }) ?? this.#usage;
    const choice = choices?.find(({ index }) => !index);
    if (!choice) return "";
    this.#finishReason = choice.finish_reason ?? this.#finishReason;
    const { content, refusal, tool_calls } = ("message" in choice ? choice.message : choice.delta) ?? {};
    for (const [position, piece] of (tool_calls ?? []).entries()) {
      if (!("function" in piece)) continue;
      const index = "index" in piece ? piece.index : position;
      let call = this.#latestAt.get(index);
      // Ollama gives parallel calls the same index, so only the id tells them apart.
      if (!call || (piece.id && piece.id !== call.id)) {
        call = { id: piece.id || `call_${randomUUID()}`, name: "", arguments: "" };
        this.#calls.push(call);
        this.#latestAt.set(index, call);
      }
      call.name ||= piece.function?.name ?? "";
      call.arguments += piece.function?.arguments ?? "";
    }
    this.#refusal += refusal ?? "";
    this.text += content ?? "";
    return content ?? "";
  }

  /** Only a finish reason means that the answer is whole. */
  round(source: string): Round {
    const reason = this.#finishReason;
    const known = { text: this.text + this.#refusal, tokenUsage: this.#usage };
    if (!reason || reason === "error" || reason === "abort") {
      throw new ModelError("transient", `${source}: the reply ended before the completion did.`, known);
    }
    const stop = reason === "length" || reason === "content_filter" ? reason : "done";
    return { ...known, toolCalls: this.#calls, stop: this.#refusal ? "refusal" : stop };
  }
}
