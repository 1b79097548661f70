import type { ContentPart, Message } from "../../protocol/transcript.js";
import type { RoundRequest } from "../round.js";
import { withSystemFirst } from "../system-first.js";

/** Mistral's models, on any server, refuse a user's turn straight after a tool's. */
const MISTRAL_MODEL = /(?<!orche)stral|[ix]tral/i;

/** The conversation as strict chat templates take it: the user speaks first, and no side speaks twice in a row. */
export function withAlternatingRoles({ messages, model, previousResponseId }: RoundRequest): Message[] {
  const turns: Message[] = [];
  for (const message of withSystemFirst(messages)) {
    if (message.role === "assistant" && !message.content && !message.toolCalls?.length) continue;
    const last = turns.at(-1);
    const both = last && joined(last, message);
    if (both) turns.pop();
    else if (message.role === "assistant" && (!last || last.role === "system") && !previousResponseId) {
      turns.push({ role: "user", content: "(The conversation begins.)" });
    } else if (message.role === "user" && last?.role === "tool" && MISTRAL_MODEL.test(model)) {
      turns.push({ role: "assistant", content: "I have the results." });
    }
    turns.push(both ?? message);
  }
  return turns;
}

function joined(first: Message, second: Message): Message | undefined {
  if (first.role === "assistant" && second.role === "assistant" && !first.toolCalls?.length) {
    return { ...second, content: paragraphs(first.content, second.content) };
  }
  if (first.role !== "user" || second.role !== "user") return undefined;
  const [before, after] = [first.content, second.content];
  const areText = typeof before === "string" && typeof after === "string";
  return { ...second, content: areText ? paragraphs(before, after) : [...partsOf(before), ...partsOf(after)] };
}

function paragraphs(...texts: string[]): string {
  return texts.filter(Boolean).join("\n\n");
}

function partsOf(content: string | ContentPart[]): ContentPart[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}
