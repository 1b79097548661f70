import { type ChatStage, chatStage } from "../chat-stage.js";
import { exchangesOf } from "../exchanges.js";
import type { ChatMessage } from "../request.js";

/** Puts static messages first and marks where the provider should cache. It must be the last stage. */
export function alignCache(): ChatStage {
  return chatStage(
    "alignCache",
    (request) => {
      const { messages } = request;
      request.messages = [...messages.filter((message) => message.static), ...messages.filter((m) => !m.static)];
      request.cacheBreakpoints = breakpoints(request.messages).map((afterMessageIndex) => ({ afterMessageIndex }));
    },
    { local: true, failOpen: true, last: true },
  );
}

/**
 * Chunks follow the history, so no breakpoint is in or after them. Some models find a cached prefix only at a
 * breakpoint, so the last two questions both have one: the newer is written in this turn, and the older reads what the
 * turn before wrote. Questions carry them because every provider that takes breakpoints takes them on a user's text.
 */
function breakpoints(messages: readonly ChatMessage[]): number[] {
  const staticEnd = messages.findLastIndex((message) => message.static);
  const questions = exchangesOf(messages).flatMap((exchange) => exchange.slice(0, 1));
  return [staticEnd, ...questions.slice(-2)].filter((index) => index >= 0);
}
