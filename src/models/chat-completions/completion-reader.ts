import type { Citation } from "../../protocol/transcript.js";
import type { Listeners } from "../answer-feed.js";
import { classifyError } from "../classify-error.js";
import { amendError, ModelError } from "../model-error.js";
import { type Round, type RoundRequest, unreadableReply } from "../round.js";
import { type SplitText, splitUnopenedThinking, ThinkSplitter } from "../think-tags.js";
import { billedUsage } from "./billed-usage.js";
import { CallList } from "./call-list.js";
import { END_OF_STREAM } from "./read-reply.js";
import {
  checkReply,
  citationsIn,
  describeMisfit,
  type Part,
  type Reply,
  reasoningIn,
  type Turn,
  thoughtsIn,
} from "./reply-shape.js";
import { addBlocks, isObject, keepAttached, type TurnState } from "./turn-state.js";

/** Any other finish reason is a failure, since taking a new one for success could pass off half an answer. */
const STOPS: [RegExp, Round["stop"]][] = [
  [/^(stop(_sequence)?|eos(_token)?|end(_turn)?|completed?|normal|tool_(calls?|use)|function_call)$/i, "done"],
  [/^((model_)?length|max_(output_)?tokens|token_limit|model_context_window_exceeded)$/i, "length"],
  [/^(content_filter|safety|sensitive|recitation|prohibited_content|guardrail)/i, "content_filter"],
  [/^refusal$/i, "refusal"],
];

const ANNOUNCES_CALLS = /^(tool_(calls?|use)|function_call)$/i;

const stopFor = (reason: string) => STOPS.find(([spellings]) => spellings.test(reason))?.[1];

/** Some gateways put an error whose fields are all empty beside every answer. */
const isReported = (error: unknown) => Boolean(error) && (!isObject(error) || Object.values(error).some(Boolean));

/** Adds up a stream's chunks. A whole completion reads as a single chunk. */
export class CompletionReader {
  readonly #source: string;
  /** Missing when the answer was not asked for as a stream. */
  readonly #listeners: Listeners | undefined;
  readonly #splitter = new ThinkSplitter();
  readonly #calls = new CallList();
  readonly #citations = new Map<string, Citation>();
  readonly #attached: TurnState["fields"] = {};
  readonly #thinkingParts: unknown[] = [];
  /** The content's text as it came, with any tags. */
  #written = "";
  #text = "";
  #reasoning = "";
  #refusal = "";
  #usage: unknown;
  #finishReason = "";
  #hasChunks = false;
  /** Whether the last chunk held counts and no text, as a server's last does. */
  #isCounted = false;
  #isWhole = false;

  constructor(source: string, listeners?: Listeners) {
    this.#source = source;
    this.#listeners = listeners;
  }

  read(value: unknown): void {
    if (value === END_OF_STREAM) {
      this.#isWhole ||= this.#isCounted;
      return;
    }
    const reply = this.#checked(value);
    const choice = reply.choices?.find(({ index }) => !index);
    const turn = (this.#listeners ? (choice?.delta ?? choice?.message) : (choice?.message ?? choice?.delta)) ?? {};
    const isWhole = turn === choice?.message;
    this.#readTurn(isWhole && this.#hasChunks ? this.#newsIn(turn) : turn, isWhole);
    if (choice) this.#isWhole = isWhole && !this.#hasChunks;
    this.#hasChunks ||= choice !== undefined;
    this.#isCounted = Boolean(reply.usage) && !turn.content;
    for (const citation of citationsIn(reply, turn)) this.#cite(citation);
    // A gateway may close with "stop" after passing on the true reason.
    const reason = choice?.finish_reason || choice?.native_finish_reason;
    if (reason && stopFor(this.#finishReason || "stop") === "done") this.#finishReason = reason;
    if (isReported(choice?.error)) throw classifyError(choice?.error, this.#source);
  }

  /** Adds what has been read to an error. Once there was output, the call has been billed. */
  amend(error: unknown): unknown {
    if (!ModelError.is(error)) return error;
    const tokenUsage = billedUsage(this.#usage);
    const hadOutput = Boolean(this.#written || this.#reasoning || this.#calls.calls.length || tokenUsage?.output);
    return amendError(error, { text: this.#text + this.#refusal, tokenUsage, billed: error.billed || hadOutput });
  }

  round(origin: string, { jsonSchema, functions }: RoundRequest): Round {
    const stop = this.#stop();
    const wantsJson = jsonSchema !== undefined;
    if (functions.length > 0 && ANNOUNCES_CALLS.test(this.#finishReason) && this.#calls.calls.length === 0) {
      throw new ModelError(
        "transient",
        `${this.#source}: the server said that the model called a tool, and sent no call.`,
      );
    }
    this.#emit(this.#splitter.end());
    const late = this.#reasoning ? undefined : splitUnopenedThinking(this.#text, wantsJson);
    const text = late && !this.#listeners ? late.text : this.#text;
    const lead =
      this.#thinkingParts.length > 0 ? this.#thinkingParts : this.#written.slice(0, -text.length || undefined);
    const state: TurnState = { origin, fields: this.#attached, calls: this.#calls.attached, lead };
    return {
      text: text + this.#refusal,
      answer: late?.text,
      reasoning: late?.reasoning ?? this.#reasoning,
      citations: [...this.#citations.values()],
      toolCalls: this.#calls.calls,
      stop: this.#refusal ? "refusal" : stop,
      providerState: Object.keys(state.fields).length + state.calls.length + lead.length > 0 ? state : undefined,
      tokenUsage: billedUsage(this.#usage),
    };
  }

  #stop(): Round["stop"] {
    const reason = this.#finishReason || (this.#isWhole ? "stop" : "");
    const stop = stopFor(reason);
    if (stop) return stop;
    const what = reason
      ? `the server broke the answer off, with finish_reason "${reason}".`
      : this.#hasChunks
        ? "the reply ended before the completion did."
        : "the reply holds no completion. If that goes on, check the base URL.";
    throw new ModelError("transient", `${this.#source}: ${what}`);
  }

  #checked(value: unknown): Reply {
    const body = Array.isArray(value) ? value[0] : value;
    if (!isObject(body)) return {};
    this.#usage = body.usage ?? (isObject(body.x_groq) ? body.x_groq.usage : undefined) ?? this.#usage;
    if (isObject(body.x_groq) && isReported(body.x_groq.error)) throw classifyError(body.x_groq, this.#source);
    const isError = isReported(body.error) || (!body.choices && (body.message || body.detail || body.errors));
    if (isError) throw classifyError(body, this.#source);
    const { data, error } = checkReply(body);
    if (data) return data;
    throw unreadableReply(this.#source, `${describeMisfit(error, body)}. It reads text and function calls`);
  }

  /** Some servers end a stream with the whole message, or send all of it so far in each chunk. */
  #newsIn({ content, tool_calls }: Turn): Turn {
    const calls = this.#calls.calls.length === 0 ? tool_calls : undefined;
    if (!content) return { tool_calls: calls };
    if (typeof content === "string" && content.startsWith(this.#written)) {
      return { content: content.slice(this.#written.length), tool_calls: calls };
    }
    throw unreadableReply(this.#source, "its stream holds a message that differs from the chunks before it");
  }

  #readTurn(turn: Turn, isWhole: boolean): void {
    const { content, refusal, tool_calls } = turn;
    this.#emit({ reasoning: reasoningIn(turn), text: "" });
    if (typeof content === "string") this.#write(content);
    else for (const part of content ?? []) this.#readPart(part, isWhole);
    if (tool_calls) this.#calls.add(tool_calls, isWhole);
    this.#refusal += refusal ?? "";
    keepAttached(this.#attached, turn, isWhole);
  }

  #readPart(part: Part, isWhole: boolean): void {
    if (part.type === "text" || part.type === "output_text") this.#write(part.text);
    else if (part.type === "refusal") this.#refusal += part.refusal;
    else if (part.type !== "reference") {
      this.#emit({ reasoning: thoughtsIn(part), text: "" });
      if (isWhole) this.#thinkingParts.push(part);
      else addBlocks(this.#thinkingParts, [part]);
    }
  }

  #write(content: string): void {
    this.#written += content;
    this.#emit(this.#splitter.push(content));
  }

  #emit({ reasoning, text }: SplitText): void {
    this.#reasoning += reasoning;
    this.#text += text;
    if (reasoning) this.#listeners?.onReasoningDelta?.(reasoning);
    if (text) this.#listeners?.onTextDelta?.(text);
  }

  /** Perplexity repeats its sources in every chunk. */
  #cite(citation: Citation): void {
    const key = JSON.stringify(citation);
    if (this.#citations.has(key)) return;
    this.#citations.set(key, citation);
    this.#listeners?.onCitation?.(citation);
  }
}
