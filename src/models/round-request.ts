import { createHash } from "node:crypto";
import type { z } from "zod";
import { messageOf } from "../protocol/text.js";
import type { Message } from "../protocol/transcript.js";
import { type JsonSchema, toZod } from "./json-schema.js";
import { type HostedTool, isFunctionTool, type LlmRequest, type PlainRequest } from "./model.js";
import { ModelError } from "./model-error.js";
import type { RoundRequest } from "./round.js";
import { strictSchema } from "./strict-schema/index.js";
import { hasSource } from "./tool-content.js";

const TOOL_NAME = /^[\w-]{1,64}$/;

/** The error for a request that is refused before it is sent. */
export function invalidRequest(message: string): ModelError {
  return new ModelError("invalid_request", message, { billed: false });
}

/** A request as users may write it, with a zod schema in the place of each plain JSON Schema. */
export function withZodSchemas(request: LlmRequest<unknown> | PlainRequest): LlmRequest<unknown> {
  const convert = (field: string, schema: z.ZodType | JsonSchema): z.ZodType => {
    try {
      return toZod(field, schema);
    } catch (error) {
      throw invalidRequest(messageOf(error));
    }
  };
  return {
    ...request,
    outputSchema: request.outputSchema && convert("outputSchema", request.outputSchema),
    tools: request.tools?.map((tool, index) =>
      // The tool stays the prototype, as its `run` may be a method.
      isFunctionTool(tool)
        ? Object.create(tool, { input: { value: convert(`tools[${index}].input`, tool.input) } })
        : tool,
    ),
  };
}

/** Checks a request, and gives its first round. */
export function firstRound(request: LlmRequest<unknown>, defaultModel: string): RoundRequest {
  const { outputSchema, userMessage, tools = [], ...settings } = request;
  const messages: Message[] = [...(request.messages ?? [])];
  if (userMessage !== undefined) messages.push({ role: "user", content: userMessage });
  if (messages.length === 0 && !request.resumeResponseId) {
    throw invalidRequest("The request has nothing to answer. Set userMessage or messages.");
  }
  messages.forEach(checkMessage);
  for (const field of ["maxRounds", "maxOutputTokens"] as const) {
    const value = request[field];
    if (value !== undefined && !(Number.isInteger(value) && value > 0)) {
      throw invalidRequest(`${field} must be a positive integer, not ${value}.`);
    }
  }

  const functions = tools.filter(isFunctionTool);
  for (const [index, { name }] of functions.entries()) {
    if (!TOOL_NAME.test(name ?? ""))
      throw invalidRequest(`Tool name "${name}" must be 1 to 64 letters, digits, _ or -.`);
    if (functions.findIndex((tool) => tool.name === name) < index)
      throw invalidRequest(`Two tools are named "${name}".`);
  }
  if (request.resumeResponseId && functions.some((tool) => tool.run)) {
    throw invalidRequest("A response id cannot restore a tool loop. Use llmStage, whose tools survive a crash.");
  }

  return {
    ...settings,
    model: request.model ?? defaultModel,
    messages,
    cacheKey: request.cacheKey && fitCacheKey(request.cacheKey),
    functions: functions.map(({ name, description, input }) => ({
      name,
      description,
      parameters: jsonSchema(input, `The input of tool "${name}"`),
    })),
    hostedTools: tools.filter((tool): tool is HostedTool => !isFunctionTool(tool)),
    jsonSchema: outputSchema && jsonSchema(outputSchema, "outputSchema"),
  };
}

/** OpenAI takes 64 characters. A digest keeps apart long keys that differ only at their end. */
function fitCacheKey(key: string): string {
  return key.length > 64 ? createHash("sha256").update(key).digest("hex") : key;
}

function checkMessage({ role, content }: Message, index: number): void {
  const where = `messages[${index}]`;
  if (!["system", "user", "assistant", "tool"].includes(role)) {
    throw invalidRequest(`${where}.role must be system, user, assistant or tool, not "${role}".`);
  }
  if (typeof content === "string") return;
  if (role !== "user" || !Array.isArray(content)) throw invalidRequest(`${where}.content must be a string.`);
  for (const part of content) {
    if (part.type !== "text" && !hasSource(part)) {
      throw invalidRequest(`${where} has a part of type "${part.type}" without an https or data URL.`);
    }
  }
}

function jsonSchema(schema: z.ZodType, subject: string): Record<string, unknown> {
  try {
    return strictSchema(schema).jsonSchema;
  } catch (error) {
    throw invalidRequest(`${subject} cannot be sent: ${messageOf(error)}`);
  }
}
