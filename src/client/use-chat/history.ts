import type { SessionMessage, Turn } from "../../protocol/session/turn.js";
import type { ToolCall } from "../../protocol/transcript.js";
import type { SessionView } from "../session/read-session.js";
import { answerIdOf, sourceOf, type UiMessage, type Viewer, valueIn } from "./protocol.js";

type Part = UiMessage["parts"][number];

/** A session as `useChat` shows it. An answer that is still being written is left to the stream. */
export function uiMessagesOf({ turns, open }: SessionView, viewer: Viewer): UiMessage[] {
  return [
    ...turns.flatMap((turn) => [questionOf(turn.id, turn.messages[0]?.content), ...answerOf(turn, viewer)]),
    ...open.map(({ id, text }) => questionOf(id, text)),
  ];
}

function questionOf(id: string, text: string | undefined): UiMessage {
  return { id, role: "user", parts: [{ type: "text", text }] };
}

function answerOf(turn: Turn, viewer: Viewer): UiMessage[] {
  const { runId, status, messages, reasoning, citations = [] } = turn;
  if (runId === undefined) return [];
  const steps = messages.flatMap(({ role, content, toolCalls = [] }, index): Part[] => {
    if (role !== "assistant") return [];
    // A round's results follow it in the order of its calls.
    const tools = toolCalls.flatMap((call, at) => toolPartOf(call, messages[index + 1 + at], turn, viewer));
    return [{ type: "step-start" }, ...(content ? [{ type: "text", text: content, state: "done" }] : []), ...tools];
  });
  const thoughts = viewer.reasoning && reasoning ? [{ type: "reasoning", text: reasoning, state: "done" }] : [];
  const parts = [...thoughts, ...steps, ...citations.map(sourceOf)];
  return [{ id: answerIdOf(runId), role: "assistant", parts, ...(status !== "completed" && { metadata: { status } }) }];
}

function toolPartOf(call: ToolCall, result: SessionMessage | undefined, turn: Turn, viewer: Viewer): Part[] {
  const asked = turn.approvals?.find(({ callId }) => callId === call.id);
  if (!result || !(viewer.isShown(call.name) || (asked && viewer.mayApprove(call.name)))) return [];
  const part = {
    type: `tool-${call.name}`,
    toolCallId: call.id,
    input: valueIn(call.arguments),
    approval: asked?.approved === undefined ? undefined : { id: asked.approvalId, approved: asked.approved },
  };
  if (asked?.approved === false) return [{ ...part, state: "output-denied" }];
  if (result.isError) return [{ ...part, state: "output-error", errorText: result.content }];
  return [{ ...part, state: "output-available", output: valueIn(result.content) }];
}
