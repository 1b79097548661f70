import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Prompt } from "./conversation.js";
import { CHARS_PER_TOKEN, tokensIn } from "./ledger.js";

const MIN_CACHED_CHARS = 1024 * CHARS_PER_TOKEN;

/** A stretch of the prompt. Its label must match too, but only its text is billed. */
interface Piece {
  label: string;
  text: string;
  breakpoint?: boolean;
}

function piecesOf({ model, tools, format, segments }: Prompt): Piece[] {
  const settings = [...tools, ...(format?.schema ? [format.schema] : [])].map((item) => JSON.stringify(item));
  return [
    { label: `${model}\0`, text: settings.join("") },
    ...segments.map(({ role, text, breakpoint, continues }) => ({
      label: continues ? "" : `\0${role}\0`,
      text,
      breakpoint,
    })),
  ];
}

export function inputTokens(prompt: Prompt): number {
  return tokensIn(piecesOf(prompt).reduce((sum, { text }) => sum + text.length, 0));
}

function usesBreakpoints(model: string): boolean {
  const [, major = 0, minor = 0] = (/^gpt-(\d)(?:\.(\d+))?(?!\d)/.exec(model) ?? []).map((part) => Number(part ?? 0));
  return major > 5 || (major === 5 && minor >= 6);
}

function sharedLength(a: string, b = ""): number {
  let length = 0;
  while (length < a.length && a.charCodeAt(length) === b.charCodeAt(length)) length++;
  return length;
}

/** Decides how much of each prompt is read from the cache, and written to it. The oldest prompts make way. */
export class PromptCache {
  /** In sorted order, the prompt that shares most with a new one is one of its two neighbours. */
  private readonly sorted: string[] = [];
  private readonly prompts = new LRUCache<string, string>({
    maxSize: 32_000_000,
    sizeCalculation: (prompt) => prompt.length,
    onInsert: (prompt) => this.sorted.splice(this.position(prompt), 0, prompt),
    dispose: (prompt) => this.sorted.splice(this.position(prompt), 1),
  });
  private readonly written = new LRUCache<string, true>({ maxSize: 50_000, sizeCalculation: () => 1 });

  bill(prompt: Prompt): { input: number; cacheRead: number; cacheWrite: number } {
    const pieces = piecesOf(prompt);
    const length = pieces.reduce((sum, { text }) => sum + text.length, 0);
    const input = tokensIn(length);
    if (length < MIN_CACHED_CHARS) return { input, cacheRead: 0, cacheWrite: 0 };
    const [read, stored] = usesBreakpoints(prompt.model)
      ? this.matchBreakpoints(pieces, prompt.explicitCacheOnly)
      : [this.matchPrefix(pieces), 0];
    const cacheRead = Math.floor(read / CHARS_PER_TOKEN);
    return { input, cacheRead, cacheWrite: Math.max(0, Math.floor(stored / CHARS_PER_TOKEN) - cacheRead) };
  }

  private position(prompt: string): number {
    let [low, high] = [0, this.sorted.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.sorted[middle] ?? "") < prompt) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The characters shared with the closest earlier prompt. */
  private matchPrefix(pieces: Piece[]): number {
    const prompt = pieces.map(({ label, text }) => label + text).join("");
    const at = this.position(prompt);
    let shared = Math.max(sharedLength(prompt, this.sorted[at - 1]), sharedLength(prompt, this.sorted[at]));
    // V8 hashes a long string by its length alone, which would make prompts of equal length collide as keys.
    const key = createHash("sha1").update(prompt).digest("base64");
    if (!this.prompts.get(key)) this.prompts.set(key, prompt);
    let read = 0;
    for (const { label, text } of pieces) {
      read += Math.max(0, Math.min(text.length, shared - label.length));
      shared -= label.length + text.length;
    }
    return read >= MIN_CACHED_CHARS ? read : 0;
  }

  /** The characters up to the last breakpoint that was written before, and up to the last one written now. */
  private matchBreakpoints(pieces: Piece[], explicitOnly: boolean): [read: number, stored: number] {
    const hash = createHash("sha1");
    let length = 0;
    const ends = pieces
      .map(({ label, text, breakpoint }) => {
        length += text.length;
        return { length, breakpoint, key: hash.update(label).update(text).copy().digest("base64") };
      })
      .filter((end) => end.length >= MIN_CACHED_CHARS);
    const explicit = ends.filter(({ breakpoint }) => breakpoint);
    // Earlier turns' implicit breakpoints carry no mark in this request, so any end may be one.
    const read = (explicitOnly ? explicit : ends).findLast(({ key }) => this.written.get(key));
    const writes = explicitOnly ? explicit.slice(-4) : [...explicit.slice(-3), ...ends.slice(-1)];
    for (const { key } of writes) this.written.set(key, true);
    return [read?.length ?? 0, writes.at(-1)?.length ?? 0];
  }
}
