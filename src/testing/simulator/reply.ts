import type { IncomingHttpHeaders } from "node:http";
import type { Attachment, Citation } from "../../protocol/transcript.js";

/** What the simulated model was asked, in the same shape for Responses and Chat Completions. */
export interface SimulatedRequest {
  model: string;
  /** The instructions and the system and developer messages, joined by blank lines. */
  system: string;
  /** The text of the last user message. */
  user: string;
  // biome-ignore lint/suspicious/noExplicitAny: tests reach into the raw JSON, whose shape is the sender's.
  body: Record<string, any>;
  metadata: Record<string, string>;
  /** The JSON schema that the answer must follow. */
  schema?: Record<string, unknown>;
  /** The names of the function tools on offer. */
  tools: string[];
  /** Every tool result in the conversation, also those reached through `previous_response_id`. */
  toolResults: { callId: string; name: string; output: string; attachments?: Attachment[] }[];
  /** One more than the assistant's tool-calling turns since the last user message. */
  round: number;
  headers: IncomingHttpHeaders;
}

export interface HttpError {
  status: number;
  code?: string | null;
  type?: string;
  message?: string;
  param?: string;
  /** Sent as the `retry-after-ms` header. */
  retryAfterMs?: number;
  /** Sent as the `retry-after` header: seconds, or an HTTP date. */
  retryAfter?: number | string;
}

/** What the model says, and how. A reply that names no answer, tool call or refusal gets the default answer. */
export interface Reply {
  /** The answer, streamed a word at a time. */
  text?: string;
  /** The answer, with its chunk boundaries. */
  chunks?: string[];
  /** The answer as JSON, in the shape of the schema that was sent. It is not checked. */
  json?: unknown;
  /** Arguments given as a string are sent as they are, so they may be broken. */
  toolCalls?: { name: string; arguments: unknown }[];
  /** A message in the `commentary` phase, ahead of the answer or the tool calls. */
  commentary?: string;
  /** A reasoning item with this summary, or these parts of one. With `incomplete` and no answer, it is the only output. */
  reasoning?: string | string[];
  /** The answer's sources: a `url` or a `fileId` each. One is sent after `afterChunks` chunks, or else after the last. */
  citations?: (Citation & { afterChunks?: number })[];
  refusal?: string;
  /** Ends early. Strings that you give are sent whole; a last item that the simulator writes is cut in half. */
  incomplete?: "max_output_tokens" | "content_filter" | (string & {});
  /** Refuses the request. Nothing is billed. */
  httpError?: HttpError;
  /** Fails inside a 200 stream, after this many chunks of the answer. Default: before any output. */
  streamError?: { code: string; message?: string; afterChunks?: number };
  chunkDelayMs?: number;
  /** How long the response waits before it starts. */
  queuedMs?: number;
  /** The request is accepted and billed, and its socket dies before the id is sent. */
  dropBeforeId?: boolean;
  /** The request is accepted and generation runs, but the caller hears nothing until this settles. */
  holdId?: Promise<unknown>;
  /** The response does not start until this settles. */
  holdQueued?: Promise<unknown>;
  /** Generation pauses after this many chunks of the answer, or at its end if it has fewer. */
  hold?: { afterChunks: number; until: Promise<unknown> };
  /** Generation pauses after this many chunks of the reasoning. */
  holdReasoning?: { afterChunks: number; until: Promise<unknown> };
}

/** A string stands for `{ text }`, and `undefined` for the default answer. */
export type Responder = (request: SimulatedRequest) => Reply | string | undefined | Promise<Reply | string | undefined>;
