import { randomUUID } from "node:crypto";
import { findNonJson } from "../protocol/json.js";
import { UNSHOWN_REASON } from "../protocol/result.js";
import { StageError } from "../protocol/stage-error.js";
import { NO_TAGS } from "../protocol/tags.js";
import { messageOf } from "../protocol/text.js";
import type { ToolCall, ToolMessage } from "../protocol/transcript.js";
import { parseAnswer, parseJson } from "./answer.js";
import { type FunctionTool, type HostedTool, isFunctionTool, type LlmRequest } from "./model.js";
import { strictSchema } from "./strict-schema/index.js";
import { isToolContent } from "./tool-content.js";

export type CheckedToolCall<Tool> = { ok: true; tool: Tool; args: unknown } | { ok: false; error: string };

/** Finds a call's tool and parses its arguments. The error is written for the model, which can then try again. */
export async function checkToolCall<Tool extends FunctionTool>(
  tools: readonly (Tool | HostedTool)[],
  call: Pick<ToolCall, "name" | "arguments">,
): Promise<CheckedToolCall<Tool>> {
  const functions = tools.filter((tool): tool is Tool => isFunctionTool(tool));
  const tool = functions.find(({ name }) => name === call.name);
  if (!tool) {
    const names = functions.map(({ name }) => name).join(", ");
    return { ok: false, error: `There is no tool named "${call.name}". The tools are: ${names}.` };
  }
  const json = parseJson(call.arguments);
  if (json === undefined) return { ok: false, error: `The arguments for "${call.name}" are not valid JSON.` };
  const parsed = await parseAnswer(tool.input, json);
  if (!parsed.ok) return { ok: false, error: `Invalid arguments for "${call.name}": ${parsed.error}` };
  return { ok: true, tool, args: parsed.value };
}

/** Runs a call whose arguments have been checked, and gives its result as the model reads it: text, or else JSON. */
export async function callTool(
  name: string,
  run: () => unknown,
): Promise<Pick<ToolMessage, "content" | "attachments">> {
  const result = await run();
  if (isToolContent(result)) {
    const { text: content, attachments } = result;
    return { content, ...(attachments.length > 0 && { attachments }) };
  }
  const problem = findNonJson(result, `the result of "${name}"`);
  if (problem)
    throw new StageError(`${problem}, and a tool must return text, plain JSON or toolContent().`, { code: "not_json" });
  return { content: typeof result === "string" ? result : (JSON.stringify(result) ?? "null") };
}

/** What may be stored, and told to a model, of a tool's error. Only a `StageError` is written for them. */
export function toolErrorText(error: unknown): string {
  return StageError.is(error) ? messageOf(error) : UNSHOWN_REASON;
}

/** Turns a call's arguments from the strict wire shape into the shape of its tool's own schema. */
export function decodeToolCall(tools: readonly FunctionTool[], call: ToolCall): ToolCall {
  const tool = tools.find(({ name }) => name === call.name);
  // Several providers send no text at all for a tool without parameters.
  const wire = parseJson(call.arguments || "{}");
  if (!tool || wire === undefined) return call;
  return { ...call, arguments: JSON.stringify(strictSchema(tool.input).decode(wire) ?? null) };
}

/** Runs a call in this process. A failure becomes the call's result, so that the model can go on. */
export async function runToolCall(
  tools: readonly FunctionTool[],
  call: ToolCall,
  { signal = new AbortController().signal, tags = NO_TAGS }: Pick<LlmRequest, "signal" | "tags">,
): Promise<ToolMessage> {
  const message = { role: "tool", toolCallId: call.id, name: call.name } as const;
  const checked = await checkToolCall(tools, call);
  if (!checked.ok) return { ...message, content: checked.error, isError: true };
  try {
    const context = { signal, tags, idempotencyKey: randomUUID() };
    return { ...message, ...(await callTool(call.name, () => checked.tool.run?.(checked.args, context))) };
  } catch (error) {
    return { ...message, content: `Tool "${call.name}" failed: ${toolErrorText(error)}`, isError: true };
  }
}
