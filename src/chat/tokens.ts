import { LRUCache } from "lru-cache";

/** How many tokens a text takes. Fractions are fine. */
export type TokenCounter = (text: string) => number;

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

export function countMessages(messages: readonly { content: string }[], count: TokenCounter): number {
  return messages.reduce((sum, { content }) => sum + count(content), 0);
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
