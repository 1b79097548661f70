import type { AssistantMessage, ContentPart, Message } from "../../protocol/transcript.js";
import { parseJson } from "../answer.js";
import { breakpointsFor, gptVersion, withBreakpoint } from "../openai/request-body.js";
import { originOf } from "../openai/round-state.js";
import { portableRequest } from "../portable/index.js";
import { schemaInWords } from "../portable/schema.js";
import type { RoundRequest } from "../round.js";
import { invalidRequest } from "../round-request.js";
import { withSystemFirst } from "../system-first.js";
import { isObject, ownTurn } from "./turn-state.js";

type Json = Record<string, unknown>;

/** What servers differ in, and cannot be told from a reply. */
export interface Dialect {
  /**
   * How the server is told of `outputSchema`. With `json_object` and `prompt` the schema goes in the system prompt, and
   * with `prompt` no `response_format` is sent. The answer is checked in every case. Default `json_schema`.
   */
  structuredOutput?: "json_schema" | "json_object" | "prompt";
  /** The field for `maxOutputTokens`. Default: `max_completion_tokens` if the name is of one of OpenAI's models. */
  maxTokensField?: "max_tokens" | "max_completion_tokens";
}

/** A deployment is often named after its model, as in prod-o3-mini. Other makers' names end in a bare o1. */
const REASONING_DEPLOYMENT = /(?<![a-z\d])(o[34]|o1-(mini|preview|pro)|gpt-?[5-9])(?![a-z])/i;

/** The body of `POST /chat/completions`, but for the fields of streaming. */
export function chatBody(given: RoundRequest, baseURL: string, dialect: Dialect = {}): Json {
  const { model } = given;
  // OpenAI's newer models refuse the old name of the limit. Other servers ignore the new one, and may refuse a cache key.
  const isOpenAIs = gptVersion(model) > 0 || /^o\d/.test(model);
  const {
    structuredOutput = "json_schema",
    maxTokensField = isOpenAIs || REASONING_DEPLOYMENT.test(model) ? "max_completion_tokens" : "max_tokens",
  } = dialect;
  const told = structuredOutput === "json_schema" ? given : withSchemaInPrompt(given);
  const request = portableRequest({ ...told, messages: withAttachmentsAsUsers(given.messages) }, baseURL);
  const functions = request.functions.map((tool) => ({ type: "function", function: { ...tool, strict: true } }));
  const tools = [...functions, ...request.hostedTools];
  const format = {
    json_schema: { type: "json_schema", json_schema: { name: "output", schema: request.jsonSchema, strict: true } },
    json_object: { type: "json_object" },
    prompt: undefined,
  }[structuredOutput];
  return {
    model,
    messages: chatMessages(request, originOf(baseURL, model)),
    tools: tools.length > 0 ? tools : undefined,
    response_format: request.jsonSchema && format,
    reasoning_effort: request.reasoningEffort,
    [maxTokensField]: request.maxOutputTokens,
    prompt_cache_key: isOpenAIs ? request.cacheKey : undefined,
    ...request.providerOptions,
  };
}

function withSchemaInPrompt(request: RoundRequest): RoundRequest {
  const { systemPrompt, jsonSchema } = request;
  if (!jsonSchema) return request;
  return { ...request, systemPrompt: [systemPrompt, schemaInWords(jsonSchema)].filter(Boolean).join("\n\n") };
}

/** A tool message takes only text, and nothing may come between the results of one round. */
function withAttachmentsAsUsers(messages: Message[]): Message[] {
  const waiting: ContentPart[] = [];
  return messages.flatMap((message, index): Message[] => {
    if (message.role !== "tool") return [message];
    const { name, toolCallId, attachments = [] } = message;
    if (attachments.length > 0) {
      waiting.push({ type: "text", text: `Tool "${name}" returned this for call ${toolCallId}:` }, ...attachments);
    }
    const content = message.content || (attachments.length > 0 ? "The result follows." : "");
    const isLast = messages[index + 1]?.role !== "tool" && waiting.length > 0;
    return [{ ...message, content }, ...(isLast ? [{ role: "user", content: waiting.splice(0) } as const] : [])];
  });
}

/** Chat templates such as Qwen's take one system message, and only at the start. */
function chatMessages(request: RoundRequest, origin: string): Json[] {
  const marked = breakpointsFor(request);
  const all = [
    ...(request.systemPrompt ? [{ role: "system", content: request.systemPrompt }] : []),
    ...withSystemFirst(request.messages).map((message, index) => chatMessage(message, marked.has(index), origin)),
  ];
  const system = all.filter(({ role }) => role === "system").map(({ content }) => content);
  if (system.length < 2) return all;
  // Only a part can carry a breakpoint.
  const content = system.some(Array.isArray)
    ? system.flatMap((text) => (Array.isArray(text) ? text : [{ type: "text", text }]))
    : system.join("\n\n");
  return [{ role: "system", content }, ...all.slice(system.length)];
}

function chatMessage(message: Message, marked: boolean, origin: string): Json {
  const { role, content } = message;
  if (message.role === "assistant" && message.toolCalls?.length) return callingTurn(message, origin);
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : content.map(chatPart);
  return {
    role,
    content: typeof content === "string" && !marked ? content : withBreakpoint(parts, marked),
    ...(message.role === "tool" && { tool_call_id: message.toolCallId }),
  };
}

function callingTurn({ content, toolCalls = [], providerState }: AssistantMessage, origin: string): Json {
  const { fields, calls, lead = "" } = ownTurn(providerState, origin) ?? {};
  return {
    ...fields,
    role: "assistant",
    content:
      typeof lead === "string"
        ? lead + content || null
        : [...lead, ...(content ? [{ type: "text", text: content }] : [])],
    tool_calls: toolCalls.map(({ id, name, arguments: written }) => ({
      ...calls?.find((call) => call.id === id),
      id,
      type: "function",
      // A chat template walks over the arguments, so the server refuses any but an object.
      function: { name, arguments: isObject(parseJson(written)) ? written : "{}" },
    })),
  };
}

function chatPart(part: ContentPart): Json {
  if (part.type === "text") return { type: "text", text: part.text };
  if (part.type === "image") return { type: "image_url", image_url: { url: part.url, detail: part.detail } };
  if (part.fileId) return { type: "file", file: { file_id: part.fileId } };
  if (!part.url?.startsWith("data:")) throw invalidRequest("Chat Completions takes a file as a data URL or a fileId.");
  return { type: "file", file: { file_data: part.url, filename: part.filename ?? "document.pdf" } };
}
