import type { ContentPart, Message } from "../../protocol/transcript.js";
import { breakpointsFor, gptVersion, withBreakpoint } from "../openai/request-body.js";
import type { RoundRequest } from "../round.js";
import { invalidRequest } from "../round-request.js";
import { withSystemFirst } from "../system-first.js";

type Json = Record<string, unknown>;

/** The body of `POST /chat/completions`, but for the fields of streaming. */
export function chatBody(request: RoundRequest): Json {
  const { model, jsonSchema } = request;
  const functions = request.functions.map((tool) => ({ type: "function", function: { ...tool, strict: true } }));
  const tools = [...functions, ...request.hostedTools];
  // OpenAI's newer models refuse the old name of the limit. Other servers ignore the new one, and may refuse a cache key.
  const isOpenAIs = gptVersion(model) > 0 || /^o\d/.test(model);
  return {
    model,
    messages: chatMessages(request),
    tools: tools.length > 0 ? tools : undefined,
    response_format: jsonSchema && {
      type: "json_schema",
      json_schema: { name: "output", schema: jsonSchema, strict: true },
    },
    reasoning_effort: request.reasoningEffort,
    ...(isOpenAIs
      ? { max_completion_tokens: request.maxOutputTokens, prompt_cache_key: request.cacheKey }
      : { max_tokens: request.maxOutputTokens }),
    ...request.providerOptions,
  };
}

/** Chat templates such as Qwen's take one system message, and only at the start. */
function chatMessages(request: RoundRequest): Json[] {
  const marked = breakpointsFor(request);
  const all = [
    ...(request.systemPrompt ? [{ role: "system", content: request.systemPrompt }] : []),
    ...withSystemFirst(request.messages).map((message, index) => chatMessage(message, marked.has(index))),
  ];
  const system = all.filter(({ role }) => role === "system").map(({ content }) => content);
  if (system.length < 2) return all;
  // Only a part can carry a breakpoint.
  const content = system.some(Array.isArray)
    ? system.flatMap((text) => (Array.isArray(text) ? text : [{ type: "text", text }]))
    : system.join("\n\n");
  return [{ role: "system", content }, ...all.slice(system.length)];
}

function chatMessage(message: Message, marked: boolean): Json {
  const { role, content } = message;
  if (message.role === "assistant" && message.toolCalls?.length) {
    const calls = message.toolCalls.map(({ id, ...call }) => ({ id, type: "function", function: call }));
    return { role, content: content || null, tool_calls: calls };
  }
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : content.map(chatPart);
  return {
    role,
    content: typeof content === "string" && !marked ? content : withBreakpoint(parts, marked),
    ...(message.role === "tool" && { tool_call_id: message.toolCallId }),
  };
}

function chatPart(part: ContentPart): Json {
  if (part.type === "text") return { type: "text", text: part.text };
  if (part.type === "image") return { type: "image_url", image_url: { url: part.url, detail: part.detail } };
  if (part.fileId) return { type: "file", file: { file_id: part.fileId } };
  if (!part.url?.startsWith("data:")) throw invalidRequest("Chat Completions takes a file as a data URL or a fileId.");
  return { type: "file", file: { file_data: part.url, filename: part.filename ?? "document.pdf" } };
}
