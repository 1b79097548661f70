import type { SessionMessage, Turn } from "../../protocol/session/turn.js";
import type { ToolCall } from "../../protocol/transcript.js";
import type { SessionView } from "../session/read-session.js";
import { answerIdOf, outputOf, sourceOf, type UiChunk, type UiMessage, type Viewer, valueIn } from "./protocol.js";

interface FinishedCall {
  call: ToolCall;
  result: SessionMessage;
}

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
  const steps = stepsOf(messages, viewer).flatMap(({ text, calls }) => [
    { type: "step-start" },
    ...(text ? [{ type: "text", text, state: "done" }] : []),
    ...calls.map(toolPartOf),
  ]);
  const thoughts = viewer.reasoning && reasoning ? [{ type: "reasoning", text: reasoning, state: "done" }] : [];
  const parts = [...thoughts, ...steps, ...citations.map(sourceOf)];
  return [{ id: answerIdOf(runId), role: "assistant", parts, ...(status !== "completed" && { metadata: { status } }) }];
}

/** Each of the assistant's messages, with the calls that the viewer may see. Their results follow it in their order. */
function stepsOf(messages: SessionMessage[], viewer: Viewer): { text: string; calls: FinishedCall[] }[] {
  return messages.flatMap(({ role, content, toolCalls = [] }, index) => {
    const calls = toolCalls.flatMap((call, at) => {
      const result = messages[index + 1 + at];
      const isVisible = viewer.isShown(call.name) || (result?.approval && viewer.mayApprove(call.name));
      return result && isVisible ? { call, result } : [];
    });
    return role === "assistant" ? { text: content, calls } : [];
  });
}

function toolPartOf({ call, result }: FinishedCall): UiMessage["parts"][number] {
  const { type, ...output } = outputOf(call.id, result.content, result);
  const approval = result.approval?.approved === undefined ? undefined : result.approval;
  return {
    type: `tool-${call.name}`,
    state: type.replace("tool-", ""),
    input: valueIn(call.arguments),
    approval,
    ...output,
  };
}

/** The tool rounds that an answer keeps when it is regenerated, as the chunks that begin its message. */
export function keptChunks(toolRounds: SessionMessage[], viewer: Viewer): UiChunk[] {
  return stepsOf(toolRounds, viewer).flatMap(({ text, calls }, index): UiChunk[] => {
    const id = `kept-${index}`;
    const words: UiChunk[] = [
      { type: "text-start", id },
      { type: "text-delta", id, delta: text },
      { type: "text-end", id },
    ];
    const tools = calls.flatMap(({ call, result }): UiChunk[] => [
      { type: "tool-input-available", toolCallId: call.id, toolName: call.name, input: valueIn(call.arguments) },
      outputOf(call.id, result.content, result),
    ]);
    return [{ type: "start-step" }, ...(text ? words : []), ...tools, { type: "finish-step" }];
  });
}
