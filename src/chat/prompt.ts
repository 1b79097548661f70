import type { ChatMessage, ChatRequest, ChatToolCall, Chunk } from "./request.js";

export interface PromptMessage {
  role: "system" | "user" | "assistant";
  content: string;
  cacheBreakpoint?: boolean;
}

/** What the model is sent: the history, and then this turn. Budgets and routers measure the same thing. */
export function promptOf(request: ChatRequest): PromptMessage[] {
  const breakpoints = new Set(request.cacheBreakpoints.map((breakpoint) => breakpoint.afterMessageIndex));
  const history = request.messages.map((message, index) => ({
    ...promptMessage(message),
    ...(breakpoints.has(index) && { cacheBreakpoint: true }),
  }));
  return [...history, ...turnMessages(request)];
}

/**
 * Tool results go as the user's text. A provider's own tool messages need call ids and tool definitions,
 * which a history kept by the caller does not have.
 */
export function promptMessage({ role, content }: ChatMessage): PromptMessage {
  return role === "tool" ? { role: "user", content: tagged("tool_result", {}, content) } : { role, content };
}

/** The part of the prompt that is new in every turn. It follows the history, so that it spoils no cached prefix. */
export function turnMessages({ retrievedChunks, toolCalls, query }: ChatRequest): PromptMessage[] {
  const context = [...retrievedChunks.map(chunkText), ...toolCalls.map(toolCallText)].join("\n");
  return [context, query].filter((content) => content !== "").map((content) => ({ role: "user", content }));
}

function chunkText({ content, source }: Chunk): string {
  return tagged("document", { source }, content);
}

function toolCallText({ name, args, result, isError }: ChatToolCall): string {
  const status = result === undefined ? "not run" : isError ? "failed" : undefined;
  return tagged("tool_result", { name, args, status }, result ?? "");
}

/** Neither the text nor an attribute can close the tag and pass for the user's own words. */
function tagged(tag: string, attributes: Record<string, unknown>, text: string): string {
  const written = Object.entries(attributes)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${JSON.stringify(value)}`);
  const inner = `${written.join("")}>\n${text}`.replace(new RegExp(`</(?=${tag})`, "gi"), "<\\/");
  return `<${tag}${inner}\n</${tag}>`;
}
