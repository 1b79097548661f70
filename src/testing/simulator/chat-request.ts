import { z } from "zod";
import { messageContent, type Prompt, resultSegment, type Segment, segmentsOf } from "./conversation.js";
import * as fields from "./request-fields.js";

const toolCall = z.object({ id: z.string(), function: z.object({ name: z.string(), arguments: z.string() }) });

const message = z.union([
  z.object({ role: z.literal("tool"), tool_call_id: z.string(), content: messageContent }),
  z.object({ role: fields.role, content: messageContent.nullish(), tool_calls: z.array(toolCall).nullish() }),
]);

export const chatBody = z.object({
  ...fields.sharedFields,
  messages: z.array(message).min(1),
  max_tokens: z.int().min(1).nullish(),
  max_completion_tokens: z.int().min(1).nullish(),
  stream_options: z.object({ include_usage: z.boolean().optional() }).nullish(),
  tools: z.array(z.object({ type: z.literal("function"), function: z.looseObject(fields.functionFields) })).nullish(),
  tool_choice: z.union([fields.toolChoiceMode, z.object({ function: z.object({ name: z.string() }) })]).nullish(),
  response_format: z
    .discriminatedUnion("type", [
      fields.plainFormat,
      z.object({ type: z.literal("json_schema"), json_schema: z.object(fields.schemaFormatFields) }),
    ])
    .nullish(),
});

function messageSegments(given: z.infer<typeof message>): Segment[] {
  if (given.role === "tool") return [resultSegment(given.tool_call_id, given.content)];
  const calls = (given.tool_calls ?? []).map(
    ({ id, function: { name, arguments: text } }): Segment => ({ role: "call", callId: id, name, text }),
  );
  return [...segmentsOf(given.role, given.content ?? []), ...calls];
}

export function chatPrompt(body: z.infer<typeof chatBody>): Prompt {
  const choice = body.tool_choice ?? "auto";
  const format = body.response_format ?? undefined;
  return {
    model: body.model,
    segments: body.messages.flatMap(messageSegments),
    tools: (body.tools ?? []).map((tool) => tool.function),
    toolChoice: typeof choice === "string" ? choice : choice.function,
    format: format?.type === "json_schema" ? { type: format.type, ...format.json_schema } : format,
    maxOutputTokens: body.max_completion_tokens ?? body.max_tokens ?? undefined,
    explicitCacheOnly: body.prompt_cache_options?.mode === "explicit",
    metadata: body.metadata ?? {},
    background: false,
  };
}
