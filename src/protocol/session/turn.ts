// What a session keeps. These shapes are stored, in Temporal and in a session store.
import type { Failure } from "../result.js";
import type { Tags } from "../tags.js";
import type { Attachment, Citation, ToolCall } from "../transcript.js";
import type { TokenUsage } from "../usage.js";

/** The stage of a chat pipeline that asks the model, and the one that makes the output. */
export const CHAT_STAGE = { model: "chat:model", response: "chat:response" } as const;

/** What stands for the messages that a history budget leaves out. It has no figures, so it is the same in every turn. */
export const LEFT_OUT_NOTE = "Earlier messages of this conversation were left out.";

export interface SessionMessage {
  role: "system" | "user" | "assistant" | "tool";
  content: string;
  /** On an assistant's message: the tools that it calls. Their results follow it. */
  toolCalls?: ToolCall[];
  /** On a tool's message: the call that it answers, and the tool's name. */
  toolCallId?: string;
  name?: string;
  isError?: boolean;
  attachments?: Attachment[];
  /** On the result of a call that a person was asked about. `approved` is absent if nobody answered. */
  approval?: { id: string; approved?: boolean };
  /** What the provider wants back with a tool call for as long as the turn lasts. */
  providerState?: unknown;
}

/** The message that stands for all the turns before `turn`: a summary, or a note. */
export interface Cut extends SessionMessage {
  summary: true;
  turn: number;
}

/** What a turn's run gave. */
export interface TurnOutcome {
  status: "completed" | "stopped" | "failed";
  /** Each tool call has its result. */
  messages: SessionMessage[];
  usage?: TokenUsage;
  reasoning?: string;
  citations?: Citation[];
  error?: Failure;
  /** Set when the turn's history budget moved the cut. */
  cut?: Cut;
  /** True if a stage kept the message from the model. A run that ended before its stages had decided does not say. */
  withheld?: boolean;
  /** The run's `childScope`, by which a regeneration finds its idempotency keys. */
  scope?: string;
}

/** One message, and what came of it. Its `messages` begin with the user's. */
export interface Turn extends TurnOutcome {
  /** Its place in the session, from 0. */
  number: number;
  /** The message's id. */
  id: string;
  /** The run that answered it last. Absent if it was stopped before it had one. */
  runId?: string;
  /** When it ended, in epoch milliseconds. */
  at: number;
}

/** Where a chat pipeline's sessions are kept for good. `session` is the pipeline's id, a slash, and the session's id. */
export interface SessionStore {
  /** Adds turns, or replaces those with the same numbers. It may be repeated. */
  save(session: string, turns: Turn[], tags: Tags): Promise<void>;
  /** All the turns in order, or nothing if there are none. */
  read(session: string): Promise<{ turns: Turn[]; tags: Tags } | undefined>;
  /** The turn of the message with this id. */
  find(session: string, messageId: string): Promise<Turn | undefined>;
  delete(session: string): Promise<void>;
}

/** The fields of a chat request that a caller may leave out. */
export function chatDefaults() {
  return {
    toolCalls: [],
    needsRetrieval: false,
    retrievedChunks: [],
    turnType: "new_question" as const,
    cacheBreakpoints: [],
    metadata: {},
  };
}

export function withoutProviderState({ providerState: _, ...message }: SessionMessage): SessionMessage {
  return message;
}
