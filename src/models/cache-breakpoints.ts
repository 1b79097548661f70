import type { Message } from "../protocol/transcript.js";

/** OpenAI and Anthropic both take four. */
const MOST = 4;

/**
 * The indexes of the messages to mark. A mark on a message that cannot carry one moves back to the nearest that can.
 * Of too many, the first is kept, which other conversations share, and the last ones, which cover the most.
 */
export function cacheBreakpoints(messages: Message[], canCarry = (_message: Message) => true): Set<number> {
  const marked = new Set<number>();
  let carrier: number | undefined;
  for (const [index, message] of messages.entries()) {
    if (canCarry(message)) carrier = index;
    if (message.cacheBreakpoint && carrier !== undefined) marked.add(carrier);
  }
  return new Set([...marked].filter((_, rank) => rank === 0 || rank > marked.size - MOST));
}
