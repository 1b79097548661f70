import type { ToolCall } from "../../protocol/transcript.js";
import type { TokenUsage } from "../../protocol/usage.js";
import { type Listeners, PARAGRAPH } from "../answer-feed.js";
import { ModelError } from "../model-error.js";
import { type Round, tokenUsage } from "../round.js";
import type { FlatUsage, NestedUsage, RoundState, StreamPart } from "./language-model.js";

type Finish = Extract<StreamPart, { type: "finish" }>;

/** By the provider's own reason where the common one hides a difference, and else by the common one. */
const STOPS: Record<string, Round["stop"] | undefined> = {
  refusal: "refusal",
  stop: "done",
  "tool-calls": "done",
  length: "length",
  "content-filter": "content_filter",
};

/** Adds up the parts of one stream. */
export class PartReader {
  text = "";
  #finish: Finish | undefined;
  readonly #toolCalls: ToolCall[] = [];
  readonly #reasoning = new Map<string, RoundState["reasoning"][number]>();
  readonly #calls: RoundState["calls"] = {};
  readonly #listeners: Listeners;
  #lastReasoning: string | undefined;

  constructor(listeners: Listeners) {
    this.#listeners = listeners;
  }

  read(part: StreamPart): void {
    switch (part.type) {
      case "text-delta":
        this.text += part.delta;
        if (part.delta) this.#listeners.onTextDelta?.(part.delta);
        break;
      case "source":
        this.#listeners.onCitation?.({ url: part.url, title: part.title, filename: part.filename });
        break;
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const { text = "", providerOptions } = this.#reasoning.get(part.id) ?? {};
        this.#reasoning.set(part.id, {
          text: text + (part.delta ?? ""),
          providerOptions: part.providerMetadata ?? providerOptions,
        });
        if (!part.delta) break;
        this.#listeners.onReasoningDelta?.(
          (this.#lastReasoning ?? part.id) === part.id ? part.delta : PARAGRAPH + part.delta,
        );
        this.#lastReasoning = part.id;
        break;
      }
      case "tool-call":
        if (part.providerExecuted) break;
        this.#toolCalls.push({ id: part.toolCallId, name: part.toolName, arguments: part.input });
        if (part.providerMetadata) this.#calls[part.toolCallId] = part.providerMetadata;
        break;
      case "finish":
        this.#finish = part;
    }
  }

  round(origin: string, source: string): Round {
    const finish = this.#finish;
    const known = { text: this.text, tokenUsage: finish && usageOf(finish) };
    const reason = finish?.finishReason ?? "none";
    const { unified, raw = unified } = typeof reason === "string" ? { unified: reason } : reason;
    if (raw === "pause_turn") {
      const message = `${source}: the provider paused a long turn of hosted tools. Limit their uses, or ask for less.`;
      throw new ModelError("truncated", message, known);
    }
    const stop = STOPS[raw] ?? STOPS[unified];
    if (!stop) throw new ModelError("transient", `${source}: the answer is unfinished (finish reason: ${raw}).`, known);
    const reasoning = [...this.#reasoning.values()];
    const hasState = reasoning.length > 0 || Object.keys(this.#calls).length > 0;
    const providerState: RoundState | undefined = hasState ? { origin, reasoning, calls: this.#calls } : undefined;
    return { ...known, toolCalls: this.#toolCalls, stop, providerState };
  }
}

function isNested(usage: FlatUsage | NestedUsage): usage is NestedUsage {
  return typeof usage.inputTokens === "object";
}

function usageOf({ usage, providerMetadata }: Finish): TokenUsage | undefined {
  if (isNested(usage)) {
    const { total: input, cacheRead, cacheWrite } = usage.inputTokens;
    const { total: output, reasoning } = usage.outputTokens;
    return tokenUsage({ input, output, reasoning, cacheRead, cacheWrite });
  }
  const { inputTokens, outputTokens: output, reasoningTokens: reasoning, cachedInputTokens: cacheRead } = usage;
  const anthropic = providerMetadata?.anthropic;
  if (!anthropic || inputTokens === undefined) return tokenUsage({ input: inputTokens, output, reasoning, cacheRead });
  // In v2, Anthropic's input count still leaves out what was read from the cache or written to it.
  const cacheWrite = Number(anthropic.cacheCreationInputTokens ?? 0);
  return tokenUsage({ input: inputTokens + (cacheRead ?? 0) + cacheWrite, output, reasoning, cacheRead, cacheWrite });
}
