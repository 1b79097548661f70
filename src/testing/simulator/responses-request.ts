import { z } from "zod";
import type { Attachment } from "../../protocol/transcript.js";
import { parseBody } from "./api-error.js";
import { messageContent, type Prompt, resultSegment, type Segment, segmentsOf } from "./conversation.js";
import {
  functionFields,
  plainFormat,
  role,
  schemaFormatFields,
  sharedFields,
  toolChoiceMode,
} from "./request-fields.js";

export const responsesBody = z.looseObject({
  ...sharedFields,
  input: z.union([z.string(), z.array(z.looseObject({ type: z.string().optional() }))]),
  instructions: z.string().nullish(),
  background: z.boolean().nullish(),
  store: z.boolean().nullish(),
  include: z.array(z.string()).nullish(),
  previous_response_id: z.string().nullish(),
  max_output_tokens: z.int().min(16).nullish(),
  reasoning: z.looseObject({}).nullish(),
  tools: z.array(z.looseObject({ type: z.string() })).nullish(),
  tool_choice: z.union([toolChoiceMode, z.looseObject({ type: z.string(), name: z.string().optional() })]).nullish(),
  text: z
    .looseObject({
      format: z
        .discriminatedUnion("type", [
          plainFormat,
          z.looseObject({ type: z.literal("json_schema"), ...schemaFormatFields }),
        ])
        .optional(),
    })
    .nullish(),
});

export type ResponsesBody = z.infer<typeof responsesBody>;

const message = z.object({ role, content: messageContent });
const call = z.object({ call_id: z.string(), name: z.string(), arguments: z.string() });
const callOutput = z.object({ call_id: z.string(), output: messageContent });
const functionTool = z.looseObject(functionFields);

/** What a function's output may hold, and what each part is to a test. */
const outputPart = z.discriminatedUnion("type", [
  z.object({ type: z.literal("input_text"), text: z.string() }),
  z.object({ type: z.literal("input_image"), image_url: z.url(), detail: z.enum(["low", "high", "auto"]).optional() }),
  z
    .object({
      type: z.literal("input_file"),
      file_id: z.string().optional(),
      file_url: z.url().optional(),
      file_data: z.string().startsWith("data:").optional(),
      filename: z.string().optional(),
    })
    .refine(
      (file) => file.file_id ?? file.file_url ?? (file.file_data && file.filename),
      "a file needs file_id, file_url, or file_data with filename",
    ),
]);

function attachmentsOf(output: z.infer<typeof messageContent>): Attachment[] {
  if (typeof output === "string") return [];
  return parseBody(z.array(outputPart), output).flatMap((part): Attachment[] => {
    if (part.type === "input_text") return [];
    if (part.type === "input_image") return [{ type: "image", url: part.image_url, detail: part.detail }];
    return [{ type: "file", url: part.file_url ?? part.file_data, fileId: part.file_id, filename: part.filename }];
  });
}

function itemSegments(item: { type?: string }): Segment[] {
  switch (item.type ?? "message") {
    case "message": {
      const { role, content } = parseBody(message, item);
      return segmentsOf(role, content);
    }
    case "function_call": {
      const { call_id, name, arguments: text } = parseBody(call, item);
      return [{ role: "call", callId: call_id, name, text }];
    }
    case "function_call_output": {
      const { call_id, output } = parseBody(callOutput, item);
      return [resultSegment(call_id, output, attachmentsOf(output))];
    }
    default:
      // Reasoning items, references and hosted tools' calls are accepted and cost nothing.
      return [];
  }
}

/** Reads a request's input, or a response's output: they are made of the same items. */
export function itemsToSegments(items: string | { type?: string }[]): Segment[] {
  return typeof items === "string" ? segmentsOf("user", items) : items.flatMap(itemSegments);
}

/** `conversation` is the whole chain. Instructions and tools come from this request alone. */
export function responsesPrompt(body: ResponsesBody, conversation: Segment[]): Prompt {
  const choice = body.tool_choice ?? "auto";
  return {
    model: body.model,
    segments: [...(body.instructions ? segmentsOf("system", body.instructions) : []), ...conversation],
    tools: (body.tools ?? []).filter(({ type }) => type === "function").map((tool) => parseBody(functionTool, tool)),
    toolChoice: typeof choice === "string" ? choice : choice.name ? { name: choice.name } : "auto",
    format: body.text?.format,
    maxOutputTokens: body.max_output_tokens ?? undefined,
    explicitCacheOnly: body.prompt_cache_options?.mode === "explicit",
    metadata: body.metadata ?? {},
    background: body.background ?? false,
  };
}

/** The request's settings as a response object repeats them, with the API's defaults for the rest. */
export function echoedSettings(body: ResponsesBody): Record<string, unknown> {
  const defaults = {
    background: false,
    frequency_penalty: 0,
    instructions: null,
    max_output_tokens: null,
    max_tool_calls: null,
    metadata: {},
    model: null,
    moderation: null,
    parallel_tool_calls: true,
    presence_penalty: 0,
    previous_response_id: null,
    prompt_cache_key: null,
    prompt_cache_retention: null,
    safety_identifier: null,
    store: true,
    temperature: 1,
    tool_choice: "auto",
    top_logprobs: 0,
    top_p: 1,
    truncation: "disabled",
    user: null,
  };
  const cacheOptions = body.prompt_cache_options;
  return {
    ...Object.fromEntries(Object.entries(defaults).map(([key, value]) => [key, body[key] ?? value])),
    ...(cacheOptions && { prompt_cache_options: { mode: "implicit", ttl: "30m", ...cacheOptions } }),
    reasoning: { effort: null, summary: null, ...body.reasoning },
    text: { format: { type: "text" }, verbosity: "medium", ...body.text },
    tools: (body.tools ?? []).map((tool) => (tool.type === "function" ? { description: null, ...tool } : tool)),
  };
}
