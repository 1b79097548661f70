import type { LlmRequest } from "../../src/models/model.js";
import type { Message } from "../../src/protocol/transcript.js";

const CHARS_PER_TOKEN = 4;

/**
 * What a request counts as against a limit on tokens: the larger of its output limit and its text. It leaves out images,
 * files and schemas, and the figures in each reply make up for that.
 */
export function estimateTokens(request: LlmRequest<unknown>): number {
  const { systemPrompt = "", userMessage = "", messages = [], maxOutputTokens = 0 } = request;
  const texts = [systemPrompt, userMessage, ...messages.flatMap(textsOf)];
  const characters = texts.reduce((sum, text) => sum + text.length, 0);
  return Math.max(maxOutputTokens, Math.ceil(characters / CHARS_PER_TOKEN));
}

/** The messages are the user's own, and the model has yet to check them. */
function textsOf(message: Message): string[] {
  const { content } = message;
  const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
  const parts = Array.isArray(content) ? content.map((part) => (part.type === "text" ? part.text : "")) : [content];
  return [...parts, ...calls.map((call) => call.arguments)].filter((text) => typeof text === "string");
}
