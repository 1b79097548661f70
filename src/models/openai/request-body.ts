import { clip } from "../../protocol/text.js";
import type { ContentPart, Message } from "../../protocol/transcript.js";
import { cacheBreakpoints } from "../cache-breakpoints.js";
import type { RoundRequest } from "../round.js";
import { ownState } from "./round-state.js";

type Json = Record<string, unknown>;

/** The body of `POST /responses`, but for the fields that the mode decides. */
export function requestBody(request: RoundRequest, origin: string): Json {
  const { model, functions, jsonSchema, reasoningEffort, providerOptions: extra = {} } = request;
  const tools = [...functions.map((tool) => ({ type: "function", ...tool, strict: true })), ...request.hostedTools];
  const marked = breakpointsFor(request);
  // Other models refuse to be asked for their reasoning.
  const reasons =
    reasoningEffort !== undefined || /^o\d/.test(model) || (gptVersion(model) >= 500 && !/-chat/.test(model));
  const include = Array.isArray(extra.include) ? extra.include : [];
  return {
    model,
    instructions: request.systemPrompt || undefined,
    input: request.messages.flatMap((message, index) => inputItems(message, marked.has(index), origin)),
    tools: tools.length > 0 ? tools : undefined,
    previous_response_id: request.previousResponseId,
    max_output_tokens: request.maxOutputTokens,
    prompt_cache_key: request.cacheKey,
    ...extra,
    ...(reasons && functions.length > 0 && { include: [...new Set([...include, "reasoning.encrypted_content"])] }),
    ...(reasoningEffort && { reasoning: { ...Object(extra.reasoning), effort: reasoningEffort } }),
    ...(jsonSchema && {
      text: {
        ...Object(extra.text),
        format: { type: "json_schema", name: "output", schema: jsonSchema, strict: true },
      },
    }),
    metadata: clipMetadata({ ...request.metadata, ...Object(extra.metadata) }),
  };
}

/** 506 for gpt-5.6, and 0 for a name that is not a GPT's. Azure writes 3.5 as 35. */
export function gptVersion(model: string): number {
  const [, major = 0, minor = 0] = /(?:^|[/:])gpt-(?!35)(\d+)(?:\.(\d+))?/.exec(model) ?? [];
  return Number(major) * 100 + Number(minor);
}

/** The messages that get a `prompt_cache_breakpoint`: none before GPT-5.6, and never the assistant's own. */
export function breakpointsFor({ model, messages }: RoundRequest): Set<number> {
  return cacheBreakpoints(gptVersion(model) >= 506 ? messages : [], ({ role }) => role !== "assistant");
}

export function withBreakpoint(parts: Json[], marked: boolean): Json[] {
  return marked && parts.length > 0
    ? parts.with(-1, { ...parts.at(-1), prompt_cache_breakpoint: { mode: "explicit" } })
    : parts;
}

/** A tag is never worth a failed call, so tags are cut to OpenAI's limits. */
function clipMetadata(metadata: Json): Record<string, string> | undefined {
  const pairs = Object.entries(metadata).slice(0, 16);
  if (pairs.length === 0) return undefined;
  return Object.fromEntries(pairs.map(([key, value]) => [clip(key, 64), clip(String(value), 512)]));
}

function inputItems(message: Message, marked: boolean, origin: string): Json[] {
  if (message.role === "assistant") {
    const { reasoning = [], phase } = ownState(message.providerState, origin) ?? {};
    // Items go without ids, which would refer to stored items: a Zero Data Retention project has none.
    return [
      ...reasoning.map((encrypted) => ({ type: "reasoning", summary: [], encrypted_content: encrypted })),
      ...(message.content ? [{ role: "assistant", content: message.content, phase }] : []),
      ...(message.toolCalls ?? []).map(({ id, ...call }) => ({ type: "function_call", call_id: id, ...call })),
    ];
  }
  if (message.role !== "tool") return [{ role: message.role, content: inputContent(message.content, marked) }];
  const { toolCallId, content, attachments = [] } = message;
  const text: ContentPart[] = content ? [{ type: "text", text: content }] : [];
  const output = inputContent(attachments.length > 0 ? [...text, ...attachments] : content, marked);
  return [{ type: "function_call_output", call_id: toolCallId, output }];
}

function inputContent(content: string | ContentPart[], marked: boolean): string | Json[] {
  if (typeof content !== "string") return withBreakpoint(content.map(inputPart), marked);
  return marked ? inputContent([{ type: "text", text: content }], true) : content;
}

function inputPart(part: ContentPart): Json {
  if (part.type === "text") return { type: "input_text", text: part.text };
  if (part.type === "image") return { type: "input_image", image_url: part.url, detail: part.detail ?? "auto" };
  if (part.fileId) return { type: "input_file", file_id: part.fileId };
  return part.url?.startsWith("data:")
    ? { type: "input_file", file_data: part.url, filename: part.filename ?? "document.pdf" }
    : { type: "input_file", file_url: part.url };
}
