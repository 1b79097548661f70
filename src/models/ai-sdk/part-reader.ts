import { isDeepStrictEqual } from "node:util";
import type { ToolCall } from "../../protocol/transcript.js";
import type { TokenUsage } from "../../protocol/usage.js";
import { type Listeners, PARAGRAPH } from "../answer-feed.js";
import { billedUsage } from "../chat-completions/billed-usage.js";
import { ModelError } from "../model-error.js";
import { type Round, tokenUsage, unreadableReply, unsupportedOutput } from "../round.js";
import { type SplitText, ThinkSplitter } from "../think-tags.js";
import { argumentsObject } from "../well-formed.js";
import type { FlatUsage, NestedUsage, StreamPart } from "./language-model.js";
import { type TurnPart, turnState } from "./turn-state.js";

type Part<Type> = Extract<StreamPart, { type: Type }>;
type Passage = Extract<StreamPart, { id: string }>;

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
  #reasoning = "";
  /** What the last chunk of reasoning came from. */
  #lastThought: object | undefined;
  #finish: Part<"finish"> | undefined;
  #fileType: string | undefined;
  #awaitsApproval = false;
  readonly #toolCalls: ToolCall[] = [];
  readonly #turn: TurnPart[] = [];
  readonly #open = { text: new Map<string, TurnPart>(), reasoning: new Map<string, TurnPart>() };
  readonly #splitter = new ThinkSplitter();
  readonly #listeners: Listeners;
  readonly #source: string;

  constructor(listeners: Listeners, source: string) {
    this.#listeners = listeners;
    this.#source = source;
  }

  get started(): boolean {
    return this.#turn.length > 0;
  }

  read(part: StreamPart): void {
    const providerOptions = part.providerMetadata;
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
        this.#extend("text", part);
        if (part.delta) this.#pass(this.#splitter.push(part.delta));
        break;
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end":
        this.#reason(this.#extend("reasoning", part), part.delta);
        break;
      case "source": {
        const fileId = Object.values(providerOptions ?? {})[0]?.fileId as string | undefined;
        this.#listeners.onCitation?.({ url: part.url, title: part.title, filename: part.filename, fileId });
        break;
      }
      case "tool-call": {
        const { type, toolCallId, toolName, providerExecuted } = part;
        const written = typeof part.input === "string" ? part.input : JSON.stringify(part.input ?? {});
        const call = { id: toolCallId, name: toolName, arguments: written };
        const isRepeat = this.#toolCalls.some((other) => isDeepStrictEqual(other, call));
        if (!providerExecuted && !isRepeat) this.#toolCalls.push(call);
        const hosted = providerExecuted && { toolName, providerExecuted, input: argumentsObject(written).value };
        this.#turn.push({ type, toolCallId, providerOptions, ...hosted });
        break;
      }
      case "tool-result": {
        const { type, toolCallId, toolName, result: value, isError, preliminary } = part;
        const output = { type: isError ? "error-json" : "json", value };
        if (!preliminary) this.#turn.push({ type, toolCallId, toolName, output, providerOptions });
        break;
      }
      case "file":
        this.#fileType = part.mediaType;
        break;
      case "tool-approval-request":
        this.#awaitsApproval = true;
        break;
      case "finish":
        this.#finish = part;
    }
  }

  round(origin: string): Round {
    this.#pass(this.#splitter.end());
    const [finish, source, toolCalls] = [this.#finish, this.#source, this.#toolCalls];
    const known = { text: this.text, tokenUsage: finish && usageOf(finish) };
    const reason = finish?.finishReason ?? "none";
    const { unified, raw = unified } = typeof reason === "string" ? { unified: reason } : reason;
    if (raw === "pause_turn") {
      const message = `${source}: the provider paused a long turn of hosted tools. Limit their uses, or ask for less.`;
      throw new ModelError("truncated", message, known);
    }
    const stop = STOPS[raw] ?? STOPS[unified];
    if (!stop) throw new ModelError("transient", `${source}: the answer is unfinished (finish reason: ${raw}).`, known);
    if (this.#awaitsApproval) throw unsupportedOutput(source, "a request to approve a hosted tool", known);
    if (this.#fileType && this.text.trim() === "" && toolCalls.length === 0) {
      throw unsupportedOutput(source, `a file of type "${this.#fileType}"`, known);
    }
    return { ...known, reasoning: this.#reasoning, toolCalls, stop, providerState: turnState(this.#turn, origin) };
  }

  /** Some providers give every passage the same id, so a start always begins a new one. */
  #extend(type: "text" | "reasoning", { type: event, id, delta, providerMetadata }: Passage): TurnPart {
    if (typeof (delta ?? "") !== "string") throw unreadableReply(this.#source, `a ${event} part holds no text`);
    let passage = event.endsWith("start") ? undefined : this.#open[type].get(id);
    if (!passage) {
      passage = { type, text: "" };
      this.#open[type].set(id, passage);
      this.#turn.push(passage);
    }
    passage.text += delta ?? "";
    if (providerMetadata) passage.providerOptions = providerMetadata;
    return passage;
  }

  #pass({ reasoning, text }: SplitText): void {
    this.#reason(this.#splitter, reasoning);
    this.text += text;
    if (text) this.#listeners.onTextDelta?.(text);
  }

  #reason(thought: object, delta: string | undefined): void {
    if (!delta) return;
    const chunk = (this.#lastThought ?? thought) === thought ? delta : PARAGRAPH + delta;
    this.#lastThought = thought;
    this.#reasoning += chunk;
    this.#listeners.onReasoningDelta?.(chunk);
  }
}

function isNested(usage: FlatUsage | NestedUsage): usage is NestedUsage {
  return typeof usage.inputTokens === "object";
}

function usageOf({ usage, providerMetadata }: Part<"finish">): TokenUsage | undefined {
  if (isNested(usage)) {
    const { total: input, cacheRead, cacheWrite } = usage.inputTokens;
    const { total: output, reasoning } = usage.outputTokens;
    const counts = { cached_tokens: cacheRead, cache_creation_input_tokens: cacheWrite, reasoning_tokens: reasoning };
    return billedUsage({ prompt_tokens: input, completion_tokens: output, ...counts });
  }
  const { inputTokens, outputTokens: output, reasoningTokens: reasoning, cachedInputTokens: cacheRead } = usage;
  const anthropic = providerMetadata?.anthropic;
  if (!anthropic || inputTokens === undefined) {
    const counts = { cached_tokens: cacheRead, reasoning_tokens: reasoning, total_tokens: usage.totalTokens };
    return billedUsage({ prompt_tokens: inputTokens, completion_tokens: output, ...counts });
  }
  // In v2, Anthropic's input count still leaves out what was read from the cache or written to it.
  const cacheWrite = Number(anthropic.cacheCreationInputTokens ?? 0);
  return tokenUsage({ input: inputTokens + (cacheRead ?? 0) + cacheWrite, output, reasoning, cacheRead, cacheWrite });
}
