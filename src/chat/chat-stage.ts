import type { Model } from "../models/model.js";
import type { PolicyOptions } from "../pipeline/policy.js";
import type { TagsContext } from "../protocol/tags.js";
import type { ChatRequest } from "./request.js";

export interface ChatStageContext extends TagsContext {
  pipelineId: string;
  signal: AbortSignal;
  /** The same for every execution of this stage in this run. */
  idempotencyKey: string;
  /** Reports a `stage:warning` event. */
  warn(code: string, message: string): void;
  /** @internal As in `StageContext`. */
  begunInFormat1?: boolean;
}

/**
 * Fields that replace the request's, and an `answer` if the turn ends here. Nothing means the request as it is now.
 * An answer may be a refusal, so its question is kept from the model in later turns too, unless `remember` is set.
 */
// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` must fit
export type ChatStageResult = (Partial<ChatRequest> & { answer?: string; remember?: boolean }) | undefined | void;

/** The request is the function's own copy, which it may change in place. */
export type ChatStageFunction = (
  request: ChatRequest,
  context: ChatStageContext,
) => ChatStageResult | Promise<ChatStageResult>;

/** An error stops the run at once, unless `retry` is set or it is a retryable `StageError`. */
export interface ChatStageOptions extends PolicyOptions {
  /** Runs a quick, pure stage as a local activity. A function decides for each turn. Default false. */
  local?: boolean | ((request: ChatRequest) => boolean);
  /** An error or a timeout becomes a `failed_open` warning, and the turn goes on without its changes. Default false. */
  failOpen?: boolean;
  /** The pipeline refuses a stage after this one. */
  last?: boolean;
}

export interface ChatStage extends ChatStageOptions {
  readonly name: string;
  readonly run: ChatStageFunction;
  /** @internal A model that sums up what this stage leaves out, in about so many tokens. */
  readonly summariser?: { model: Model | readonly Model[]; tokens(request: ChatRequest): number };
}

/** A step that reads or changes the request before the model sees it. The built-in stages are made with it too. */
export function chatStage(name: string, run: ChatStageFunction, options: ChatStageOptions = {}): ChatStage {
  if (typeof run !== "function") throw new TypeError("chatStage takes a name and then a function.");
  return { ...options, name: name || "unnamed_stage", run };
}
