// The parts of the AI SDK's UI message protocol that Restage uses. Version 6 throws on any that it does not know.
import { parseJson } from "../../models/answer.js";
import { citationKey } from "../../protocol/chunk-listener.js";
import type { Citation } from "../../protocol/transcript.js";

export type Source =
  | { type: "source-url"; sourceId: string; url: string; title?: string }
  | { type: "source-document"; sourceId: string; mediaType: string; title: string; filename?: string };

export type ToolChunk = { toolCallId: string } & (
  | { type: "tool-input-available"; toolName: string; input: unknown }
  | { type: "tool-approval-request"; approvalId: string }
  | { type: "tool-output-available"; output: unknown }
  | { type: "tool-output-error"; errorText: string }
  | { type: "tool-output-denied" }
);

export type UiChunk =
  | { type: "start"; messageId: string }
  /** Only version 7 knows `reset-step`. */
  | { type: "start-step" | "finish-step" | "reset-step" | "abort" }
  | { type: "finish"; finishReason: "stop" | "tool-calls" }
  | { type: "message-metadata"; messageMetadata: UiMessage["metadata"] }
  | { type: "error"; errorText: string }
  | { type: `${"text" | "reasoning"}-${"start" | "end"}`; id: string }
  | { type: `${"text" | "reasoning"}-delta`; id: string; delta: string }
  | Source
  | ToolChunk;

export interface UiMessage {
  id: string;
  role: "user" | "assistant";
  parts: { type: string; [field: string]: unknown }[];
  /** On an answer that did not complete. */
  metadata?: { status: "stopped" | "failed" };
}

/** What one user may see of a turn. */
export interface Viewer {
  reasoning: boolean;
  isShown(tool: string): boolean;
  mayApprove(tool: string): boolean;
}

/** The id of the message that a run writes. It does not give the session's id away. */
export function answerIdOf(runId: string): string {
  return runId.slice(runId.lastIndexOf("/") + 1);
}

export function sourceOf(citation: Citation): Source {
  const { url, title, filename } = citation;
  const sourceId = citationKey(citation) ?? "";
  if (url) return { type: "source-url", sourceId, url, title };
  const mediaType = "application/octet-stream";
  return { type: "source-document", sourceId, mediaType, title: title ?? filename ?? "Document", filename };
}

/** Arguments and results are kept as text, and a page wants the values. Text that only looks like a number stays text. */
export function valueIn(text: string): unknown {
  return (/^\s*[[{]/.test(text) ? parseJson(text) : undefined) ?? text;
}

/** The chunk that ends a tool call. The result of a denied call holds the reason, which may be a note among staff. */
export function outputOf(
  toolCallId: string,
  result: string,
  { isError, approval }: { isError?: boolean; approval?: { approved?: boolean } },
): ToolChunk {
  if (approval?.approved === false) return { type: "tool-output-denied", toolCallId };
  if (isError) return { type: "tool-output-error", toolCallId, errorText: result };
  return { type: "tool-output-available", toolCallId, output: valueIn(result) };
}
