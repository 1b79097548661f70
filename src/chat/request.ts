import { z } from "zod";
import type { Citation } from "../protocol/transcript.js";
import type { TokenUsage } from "../protocol/usage.js";

export type JsonValue = z.core.util.JSONType;
const jsonObject = z.record(z.string(), z.json());

const message = z.strictObject({
  /** A `tool` message holds the result of a tool in an earlier turn. */
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z.string(),
  /** The message is the same in every turn, so it is never trimmed and can start the cached prefix. */
  static: z.boolean().optional(),
});

const toolCall = z.strictObject({
  name: z.string().min(1),
  args: jsonObject.optional(),
  /** Set by `cachedTools`, or by a caller who ran the tool. */
  result: z.string().optional(),
  isError: z.boolean().optional(),
});

const chunk = z.strictObject({
  content: z.string(),
  source: z.string().optional(),
  similarity: z.number().optional(),
});

const turnType = z.enum(["routine", "new_question", "error_recovery"]);

export const chatRequestSchema = z.strictObject({
  query: z.string(),
  /** The conversation before this turn, oldest first. */
  messages: z.array(message).default([]),
  toolCalls: z.array(toolCall).default([]),
  needsRetrieval: z.boolean().default(false),
  retrievedChunks: z.array(chunk).default([]),
  turnType: turnType.default("new_question"),
  cacheBreakpoints: z.array(z.strictObject({ afterMessageIndex: z.int().min(0) })).default([]),
  /** Start a key with the name of the stage that owns it: `rules.matched`. */
  metadata: jsonObject.default({}),
});

export const chatInputSchema = chatRequestSchema.refine(
  ({ query, messages, toolCalls }) => query !== "" || messages.length > 0 || toolCalls.length > 0,
  { path: ["query"], message: "is empty, and there are no messages or tool calls to answer" },
);

export type ChatMessage = z.output<typeof message>;
export type ChatToolCall = z.output<typeof toolCall>;
export type Chunk = z.output<typeof chunk>;
export type TurnType = z.output<typeof turnType>;

/** What a caller sends. Only `query` is required. */
export type ChatInput = z.input<typeof chatRequestSchema>;
/** What passes from stage to stage. */
export type ChatRequest = z.output<typeof chatRequestSchema>;

export interface ChatResponse {
  content: string;
  /** The model that answered, or `short_circuit`. */
  modelUsed: string;
  shortCircuited: boolean;
  usage: TokenUsage;
  metadata: Record<string, JsonValue>;
  /** The reasoning that the provider showed. It can quote the prompt and the retrieved chunks. */
  reasoning?: string;
  citations?: Citation[];
}

/** Many chat interfaces also send the question as the last message. It is asked once, as `query`. */
export function withoutRepeatedQuery(request: ChatRequest): ChatRequest {
  const last = request.messages.at(-1);
  const repeated = last?.role === "user" && !last.static && last.content === request.query;
  return repeated ? { ...request, messages: request.messages.slice(0, -1) } : request;
}
