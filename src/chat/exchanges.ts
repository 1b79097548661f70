import type { ChatMessage } from "./request.js";

/**
 * Groups the messages that may be trimmed, by index, oldest first. An exchange is a question and all that follows it
 * up to the next question. Static messages, a summary and the system messages that open the conversation belong to none.
 */
export function exchangesOf(messages: readonly ChatMessage[]): number[][] {
  const lastAnswer = messages.findLastIndex(({ role }) => role === "assistant");
  const exchanges: number[][] = [];
  let previous: ChatMessage["role"] | undefined;
  for (const [index, { role, static: isStatic, summary }] of messages.entries()) {
    if (isStatic || summary || (role === "system" && previous === undefined)) continue;
    // User messages in a row share the answer that follows them, if there is one.
    const awaitsAnswer = (previous === "user" || previous === "tool") && index < lastAnswer;
    if (previous === undefined || (role === "user" && !awaitsAnswer)) exchanges.push([]);
    exchanges.at(-1)?.push(index);
    previous = role;
  }
  return exchanges;
}
