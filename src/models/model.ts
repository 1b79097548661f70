import type { z } from "zod";
import type { Tags, TagsContext } from "../protocol/tags.js";
import type { Citation, Message, ToolCall } from "../protocol/transcript.js";
import type { TokenUsage } from "../protocol/usage.js";
import type { JsonSchema } from "./json-schema.js";
import type { RateLimits } from "./rate-limit-headers.js";

/** Any name is accepted; these are the ones that editors suggest. */
export type ModelName =
  | "gpt-5.6"
  | "gpt-5.4"
  | "gpt-5.4-mini"
  | "gpt-5.4-nano"
  | "gpt-4.1"
  | "gpt-4.1-mini"
  | "gpt-4o"
  | "gpt-4o-mini"
  | (string & {});

export interface ToolContext extends TagsContext {
  signal: AbortSignal;
  /** The same for every execution of one call. Hand it to whatever the tool changes. */
  idempotencyKey: string;
}

export interface FunctionTool<Args = unknown> {
  readonly type: "function";
  readonly name: string;
  readonly description: string;
  readonly input: z.ZodType<Args>;
  /** Without `run`, the model's calls are not run: they come back in `LlmResponse.toolCalls`. */
  run?(args: Args, context: ToolContext): unknown;
}

/** A tool that the provider runs, such as `{ type: "web_search" }`. It is sent as written. */
export interface HostedTool {
  readonly type: string;
  readonly [setting: string]: unknown;
}

export interface LlmRequest<T = string> {
  /** Replaces the name that the model was made with. */
  model?: ModelName;
  systemPrompt?: string;
  /** Sent after `systemPrompt` and before `userMessage`. */
  messages?: Message[];
  userMessage?: string;
  /** Gives the response its type. Without one the output is the answer's text. */
  outputSchema?: z.ZodType<T>;
  tools?: readonly (FunctionTool | HostedTool)[];
  /** How many requests a tool loop may make. Default 20. */
  maxRounds?: number;
  /** Continues from an earlier response. A built-in model that keeps no responses refuses the request. */
  previousResponseId?: string;
  reasoningEffort?: "none" | "minimal" | "low" | "medium" | "high" | "xhigh";
  maxOutputTokens?: number;
  /** Helps the provider send requests with one prefix to one cache. */
  cacheKey?: string;
  /** The run's tags, for an `apiKey` function and for tools. They are not sent to the provider. */
  tags?: Tags;
  /** Labels for the stored response, where the provider has them. */
  metadata?: Record<string, string>;
  /** Further fields for the provider's own request, such as `temperature`. */
  providerOptions?: Record<string, unknown>;
  /** Stops the call, and cancels the response unless `onResumable` has made it the caller's. */
  signal?: AbortSignal;
  /** Called at most once, when a streamed call without function tools learns its id. */
  onResponseCreated?: (responseId: string) => void;
  /** Called with each chunk of text as it came, from the start of the answer, on a resume too. */
  onTextDelta?: (delta: string) => void;
  /** Like `onTextDelta`, for the reasoning that the provider shows. The chunks join to `LlmResponse.reasoning`. */
  onReasoningDelta?: (delta: string) => void;
  /** Called once for each source that the answer cites, in the order of `LlmResponse.citations`, on a resume too. */
  onCitation?: (citation: Citation) => void;
  /** Called when the provider accepts a request and says how much of its rate limits is left. Workers pace by it. */
  onRateLimits?: (limits: RateLimits) => void;
  /**
   * Called as soon as a new response has an id by which it outlives this connection, even if `signal` has fired.
   * Whoever sets it owns that response: the model leaves it running on an abort or an error.
   */
  onResumable?: (responseId: string) => void;
  /** Attaches to a response that `onResumable` reported, and creates none. */
  resumeResponseId?: string;
}

export interface LlmResponse<T = string> {
  /** The final answer: text, or the value for `outputSchema`. It means nothing while `toolCalls` has entries. */
  output: T;
  /** Set when `output` has been through `outputSchema`: the JSON it was parsed from. Otherwise the stage parses `output`. */
  rawOutput?: unknown;
  /** What the model wrote in this round. */
  text?: string;
  /** The reasoning that the provider showed, which is often a summary. Left out when there is none. */
  reasoning?: string;
  /** The sources that the model cited, each once. Left out when there are none. */
  citations?: Citation[];
  /** Calls to function tools that have no `run`. */
  toolCalls?: ToolCall[];
  /** JSON that the provider wants back with this round's message, such as its reasoning. */
  providerState?: unknown;
  /** What a tool loop added to the conversation, when it ran tools: the model's turns and the tools' results. */
  messages?: Message[];
  /** Left out, it is recorded as unknown. */
  tokenUsage?: TokenUsage;
  rawResponseId?: string;
}

/** Whose call it is, for a model whose key depends on the run. */
export type CallContext = Pick<LlmRequest, "tags" | "signal">;

interface WatchOptions extends CallContext {
  signal: AbortSignal;
  onTextDelta: (delta: string) => void;
  onReasoningDelta?: (delta: string) => void;
  onCitation?: (citation: Citation) => void;
  /** Those of the request, whose credentials must not be passed on if the model repeats them. */
  hostedTools?: readonly HostedTool[];
}

/** What a model whose responses outlive their connection can do with an id. */
export interface BackgroundResponses {
  /**
   * Asks once that a response be stopped. It succeeds too when the response has already ended. It gives `"missing"` when
   * the provider cannot find the response, which may pass: Restage then asks again for a while.
   */
  // biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` must fit
  cancel(responseId: string, context?: CallContext): Promise<"missing" | undefined | void>;
  /**
   * Asks once whether attaching could give an answer. False when the response is gone, was cancelled or failed, or this
   * key may not read it. It rejects when the provider does not say.
   */
  isReadable?(responseId: string, context?: CallContext): Promise<boolean>;
  /** Reads the chunks that `onTextDelta` gets, from the start. It may end early, and it changes nothing. */
  watch?(responseId: string, options: WatchOptions): Promise<void>;
}

/** Where a model's requests go. It is stored in history, so it holds hashes and no address or key. */
export interface ModelAccount {
  /** A hash of the server's address. */
  endpoint: string;
  /** A salted hash of the credentials. It chooses between models that are otherwise equal. */
  key: string;
  /** Set when `restage dev` has put its simulator in the provider's place. */
  simulated?: boolean;
}

/** A provider. `respond` is all that a model of your own needs; throw `ModelError` to say whether a retry can help. */
export interface Model {
  readonly name?: string;
  /** For traces, as OpenTelemetry's `gen_ai.provider.name`. */
  readonly provider?: string;
  /** The most calls that one worker keeps in flight to models of this name, for each key. Default: no limit. */
  readonly concurrency?: number;
  /** False if the model ignores `previousResponseId`. A stage then refuses to ask it without the conversation. */
  readonly keepsResponses?: boolean;
  /** Present when `onResumable` and `resumeResponseId` work. */
  readonly background?: BackgroundResponses;
  /** Lets any worker find the model that made a saved response, wherever it now stands in its stage's list. */
  account?(salt: string): ModelAccount;
  /** Present when the key depends on the run: the account that a call would be billed to now. */
  currentAccount?(salt: string, context: CallContext): Promise<ModelAccount | undefined>;
  respond(request: LlmRequest<unknown>): Promise<LlmResponse<unknown>>;
}

/** A request whose output has a plain JSON Schema. */
export type PlainRequest = Omit<LlmRequest<unknown>, "outputSchema"> & { outputSchema: JsonSchema };

/** A built-in model, whose response has the type of the request's schema. */
export interface TypedModel extends Model {
  readonly name: string;
  respond(request: PlainRequest): Promise<LlmResponse<unknown>>;
  respond<T = string>(request: LlmRequest<T>): Promise<LlmResponse<T>>;
}

export const UNNAMED_MODEL = "unnamed_client";

export function modelName(model: Model): string {
  return model.name || UNNAMED_MODEL;
}

export function isFunctionTool(tool: FunctionTool | HostedTool): tool is FunctionTool {
  return tool.type === "function";
}
