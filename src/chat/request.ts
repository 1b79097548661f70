import { z } from "zod";
import { chatDefaults } from "../protocol/session/turn.js";
import type { Citation } from "../protocol/transcript.js";
import type { TokenUsage } from "../protocol/usage.js";

export type JsonValue = z.core.util.JSONType;
const jsonObject = z.record(z.string(), z.json());

const attachment = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("image"), url: z.string(), detail: z.enum(["low", "high", "auto"]).optional() }),
  z.strictObject({
    type: z.literal("file"),
    url: z.string().optional(),
    fileId: z.string().optional(),
    filename: z.string().optional(),
  }),
]);

const message = z.strictObject({
  /** A `tool` message holds the result of a tool. */
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z.string(),
  /** The message is the same in every turn, so it is never trimmed and can start the cached prefix. */
  static: z.boolean().optional(),
  // These are explained in `SessionMessage`.
  toolCalls: z.array(z.strictObject({ id: z.string(), name: z.string(), arguments: z.string() })).optional(),
  toolCallId: z.string().optional(),
  name: z.string().optional(),
  isError: z.boolean().optional(),
  attachments: z.array(attachment).optional(),
  approval: z.strictObject({ id: z.string(), approved: z.boolean().optional() }).optional(),
  providerState: z.unknown().optional(),
  /** In a session: the number of the message's turn. A stage that rewrites messages must keep it. */
  turn: z.int().min(0).optional(),
  /** The message stands for those that a history budget has left out. */
  summary: z.boolean().optional(),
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

const defaults = chatDefaults();

export const chatRequestSchema = z.strictObject({
  query: z.string(),
  /** The conversation before this turn, oldest first. */
  messages: z.array(message).default([]),
  /** The model's tool calls for this very query, with their results, when its answer is asked for again. */
  toolRounds: z.array(message).optional(),
  toolCalls: z.array(toolCall).default(defaults.toolCalls),
  needsRetrieval: z.boolean().default(defaults.needsRetrieval),
  retrievedChunks: z.array(chunk).default(defaults.retrievedChunks),
  turnType: turnType.default(defaults.turnType),
  cacheBreakpoints: z.array(z.strictObject({ afterMessageIndex: z.int().min(0) })).default(defaults.cacheBreakpoints),
  /** Start a key with the name of the stage that owns it: `rules.matched`. */
  metadata: jsonObject.default(defaults.metadata),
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
  /** What the turn adds to the conversation: the query as it was sent, each tool call and its result, and the answer. */
  messages: ChatMessage[];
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
  const repeated = last?.role === "user" && !last.static && last.turn === undefined && last.content === request.query;
  return repeated ? { ...request, messages: request.messages.slice(0, -1) } : request;
}
