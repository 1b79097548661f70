// A stage's `system`, `messages` and `prompt` may read something that changes. A tool loop renders them once, and its
// later rounds go by what was recorded then.
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { RecordedConversation } from "../../src/protocol/facts.js";
import { jsonBytes } from "../../src/protocol/json.js";
import type { StepInput } from "../../src/protocol/steps.js";
import type { Message } from "../../src/protocol/transcript.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { digestOf } from "../execution/digest.js";

/** In a conversation that is too large to record whole, a part over this size is recorded as its hash. */
const LARGE_PART_BYTES = 16_000;

export interface Conversation {
  system?: string;
  messages: Message[];
  /** Whether the last message is a `prompt` of plain text. */
  endsInPrompt?: boolean;
}

async function render(stage: LlmDefinition, { needs }: StepInput): Promise<Conversation> {
  const system = await stage.system?.(needs);
  const messages: Message[] = [...((await stage.messages?.(needs)) ?? [])];
  const prompt = await stage.prompt?.(needs);
  if (typeof prompt === "string" || Array.isArray(prompt)) messages.push({ role: "user", content: prompt });
  else if (stage.prompt) {
    throw new AttemptFailure("invalid_request", `"prompt" must return text or parts, not ${typeof prompt}.`);
  }
  return { system, messages, endsInPrompt: typeof prompt === "string" };
}

export function recordConversation(
  stage: LlmDefinition,
  { system, messages }: Conversation,
  maxBytes: number,
): RecordedConversation {
  if (stage.messagesFromNeeds) return { system };
  if (jsonBytes([system, messages]) <= maxBytes) return { system, messages };
  const record = <Part>(part: Part) => (jsonBytes(part) > LARGE_PART_BYTES ? { digest: digestOf(part) } : part);
  return { system: record(system), messages: messages.map(record) };
}

function isDigest(part: unknown): part is { digest: string } {
  return typeof part === "object" && part !== null && !("role" in part);
}

/** The conversation of the round at hand, without the rounds before it. */
export async function conversationOf(stage: LlmDefinition, input: StepInput): Promise<Conversation> {
  const recorded = input.conversation;
  if (!recorded?.messages) return render(stage, input);
  const needsRendering = [recorded.system, ...recorded.messages].some(isDigest);
  const today = needsRendering ? await render(stage, input) : undefined;
  const restore = <Part>(part: Part | { digest: string }, candidates: Part[]): Part => {
    if (!isDigest(part)) return part;
    const found = candidates.find((each) => jsonBytes(each) > LARGE_PART_BYTES && digestOf(each) === part.digest);
    if (found !== undefined) return found;
    const message = `a message that the tool loop began with was too large to record, and the stage no longer gives it. Pass it as a need, or use external storage.`;
    throw new AttemptFailure("conversation_changed", message, { billed: false });
  };
  return {
    system: restore(recorded.system, [today?.system]),
    messages: recorded.messages.map((message) => restore(message, today?.messages ?? [])),
  };
}
