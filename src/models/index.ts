export type { Attachment, Citation, ContentPart, Message, ToolCall } from "../protocol/transcript.js";
export { aiSdk } from "./ai-sdk/index.js";
export type { AiSdkLanguageModel } from "./ai-sdk/language-model.js";
export type { ModelOptions } from "./built-in-model.js";
export { type ChatCompletionsOptions, chatCompletions } from "./chat-completions/index.js";
export { type CommandOptions, command } from "./command.js";
export { type JsonSchema, jsonSchema } from "./json-schema.js";
export type { KeyFunction } from "./key-function.js";
export type {
  BackgroundResponses,
  CallContext,
  FunctionTool,
  HostedTool,
  LlmRequest,
  LlmResponse,
  Model,
  ModelAccount,
  ModelName,
  ToolContext,
  TypedModel,
} from "./model.js";
export { ModelError, type ModelErrorCode, type ModelErrorDetails } from "./model-error.js";
export type { OpenAIClient } from "./openai/connection.js";
export { type OpenAIMode, type OpenAIOptions, openai } from "./openai/index.js";
export type { LimitReading, RateLimits } from "./rate-limit-headers.js";
export { type ToolContent, toolContent } from "./tool-content.js";
