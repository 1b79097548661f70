import { LRUCache } from "lru-cache";
import type { PromptMessage } from "./prompt.js";

/** How many tokens a text takes. Fractions are fine. */
export type TokenCounter = (text: string) => number;

/** About what a provider counts for a large image. */
const ATTACHMENT_TOKENS = 1_000;
const CACHED_CHARACTERS = 16_000_000;
/** Text that spells a special token, such as `<|endoftext|>`, is counted as the plain text that it is. */
const AS_PLAIN_TEXT = { disallowedSpecial: new Set<string>() };
/** The tokenizer's cost grows faster than the length of an unbroken run, so it gets slices, cut at a space if any. */
const SLICE = /.{1,4096}(?= |$)|.{4096}/gs;

let tokenizer: Promise<TokenCounter> | undefined;

/** The caller's counter, checked, or else OpenAI's `o200k_base`, which is loaded when it is first needed. */
export async function tokenCounter(count: TokenCounter | undefined): Promise<TokenCounter> {
  if (count) return checked(count);
  tokenizer ??= loadTokenizer();
  return tokenizer;
}

/** The tokens of some messages' text and tool calls, with a guess for their images and files. */
export function countMessages(messages: readonly PromptMessage[], count: TokenCounter): number {
  return messages.reduce((sum, message) => {
    const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
    const attachments = message.role === "tool" ? (message.attachments ?? []) : [];
    const ofCalls = calls.reduce((part, call) => part + count(call.name) + count(call.arguments), 0);
    return sum + count(message.content) + ofCalls + attachments.length * ATTACHMENT_TOKENS;
  }, 0);
}

function checked(count: TokenCounter): TokenCounter {
  return (text) => {
    const tokens = count(text);
    if (!Number.isFinite(tokens) || tokens < 0) throw new Error(`count returned ${tokens}, not a number of tokens`);
    return tokens;
  };
}

async function loadTokenizer(): Promise<TokenCounter> {
  const { countTokens } = await import("gpt-tokenizer/encoding/o200k_base");
  // Every turn sends the whole conversation again, and only its end is new.
  const counts = new LRUCache<string, number>({
    max: 100_000,
    maxSize: CACHED_CHARACTERS,
    sizeCalculation: (_, text) => text.length + 1,
    memoMethod: (text) => (text.match(SLICE) ?? []).reduce((sum, slice) => sum + countTokens(slice, AS_PLAIN_TEXT), 0),
  });
  return (text) => counts.memo(text);
}
