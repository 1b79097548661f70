import type { Message, ToolCall } from "../protocol/transcript.js";
import type { ChatMessage, ChatRequest, ChatToolCall, Chunk } from "./request.js";

/** A message as the model is sent it. Its content is always text. */
export type PromptMessage = Message & { content: string };

const NO_RESULT = "This call has no result.";

/** What the model is sent: the history, and then this turn. Budgets and routers measure the same thing. */
export function promptOf(request: ChatRequest): PromptMessage[] {
  const breakpoints = new Set(request.cacheBreakpoints.map((breakpoint) => breakpoint.afterMessageIndex));
  const history = promptMessages(request.messages).flatMap((sent, index) =>
    sent.map((message, at) => (at === 0 && breakpoints.has(index) ? { ...message, cacheBreakpoint: true } : message)),
  );
  return [...history, ...turnMessages(request)];
}

/**
 * What is sent for each message. Providers refuse a call without its result and a result without its call. So a call that
 * lacks one is told so, and a result that follows no call of its own goes as the user's text.
 */
export function promptMessages(messages: readonly ChatMessage[]): PromptMessage[][] {
  let awaited: ToolCall[] = [];
  const indexOfCall = (message: ChatMessage | undefined): number =>
    message?.role === "tool" ? awaited.findIndex(({ id }) => id === message.toolCallId) : -1;

  return messages.map((message, index) => {
    const answered = indexOfCall(message);
    const [call] = answered < 0 ? [] : awaited.splice(answered, 1);
    if (message.role === "assistant") awaited = [...(message.toolCalls ?? [])];
    const unanswered = indexOfCall(messages[index + 1]) < 0 ? awaited.splice(0) : [];
    return [
      call ? resultOf(call, message) : plainMessage(message),
      ...unanswered.map((each) => resultOf(each, { content: NO_RESULT, isError: true })),
    ];
  });
}

function plainMessage({ role, content, toolCalls, providerState, name }: ChatMessage): PromptMessage {
  if (role === "tool") return { role: "user", content: tagged("tool_result", { name }, content) };
  return role === "assistant" && toolCalls?.length ? { role, content, toolCalls, providerState } : { role, content };
}

function resultOf({ id, name }: ToolCall, { content, isError, attachments }: Omit<ChatMessage, "role">): PromptMessage {
  return { role: "tool", toolCallId: id, name, content, isError, attachments };
}

/** The part of the prompt that is new in every turn. It follows the history, so that it spoils no cached prefix. */
export function turnMessages({ retrievedChunks, toolCalls, query, toolRounds = [] }: ChatRequest): PromptMessage[] {
  const context = [...retrievedChunks.map(chunkText), ...toolCalls.map(toolCallText)].join("\n");
  const asked = [context, query].filter((content) => content !== "");
  return [...asked.map((content) => ({ role: "user" as const, content })), ...promptMessages(toolRounds).flat()];
}

function chunkText({ content, source }: Chunk): string {
  return tagged("document", { source }, content);
}

function toolCallText({ name, args, result, isError }: ChatToolCall): string {
  const status = result === undefined ? "not run" : isError ? "failed" : undefined;
  return tagged("tool_result", { name, args, status }, result ?? "");
}

/** Neither the text nor an attribute can close the tag and pass for the user's own words. */
export function tagged(tag: string, attributes: Record<string, unknown>, text: string): string {
  const written = Object.entries(attributes)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${JSON.stringify(value)}`);
  const inner = `${written.join("")}>\n${text}`.replace(new RegExp(`</(?=${tag})`, "gi"), "<\\/");
  return `<${tag}${inner}\n</${tag}>`;
}
