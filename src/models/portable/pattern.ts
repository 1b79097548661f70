import { type AST, RegExpParser } from "@eslint-community/regexpp";

/** A grammar spells out each counted repeat, and llama.cpp refuses one with about twice as many. */
export const MOST_REPEATS = 1000;

/** The first and last code point of a run of characters. */
type Range = readonly [number, number];

const LAST = 0x10ffff;
const single = (character: string): Range => [character.charCodeAt(0), character.charCodeAt(0)];
const SETS: Record<string, Range[]> = {
  digit: [[0x30, 0x39]],
  word: [[0x30, 0x39], [0x41, 0x5a], single("_"), [0x61, 0x7a]],
  space: [[0x09, 0x0d], ...[..." \u00a0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"].map(single), [0x2000, 0x200a]],
  any: complement([..."\n\r\u2028\u2029"].map(single)),
};
/** What JSON writes with a backslash. */
const ESCAPED: Range[] = [[0, 0x1f], single('"'), single("\\")];
const ANY = repeatedSet([[0, LAST]]);
/** A string cannot close before it matches, so a model that does not hit on a format would write until its limit. */
const MOST_BEFORE_FORMAT = 100;

class NotPortable extends Error {}

/**
 * A pattern in the few forms that every grammar takes: anchored, with plain groups, and with classes spelled out.
 * Whatever it matches, the given one matches too. It is undefined if the given one cannot be written so.
 *
 * Grammars hold the JSON text to a pattern, and not the string in it, so `.` would let a bare quote break the answer.
 * Characters that JSON escapes are therefore taken out of every class, and a class that repeats freely gets their escapes.
 */
export function portablePattern(pattern: string): string | undefined {
  try {
    const unicode = /[\u{10000}-\u{10ffff}]/u.test(pattern);
    const options = new RegExpParser().parsePattern(pattern, 0, pattern.length, { unicode }).alternatives.map(anchored);
    return options.length > 1 ? `^(${options.join("|")})$` : `^${options[0]}$`;
  } catch (error) {
    if (error instanceof NotPortable || error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** An alternative without its anchors. Where it had none, any text may stand. */
function anchored({ elements }: AST.Alternative): string {
  const [starts, ends] = [elements[0]?.raw === "^", elements.at(-1)?.raw === "$"];
  const inner = elements.slice(starts ? 1 : 0, ends ? -1 : undefined);
  // zod ends the pattern of startsWith with `.*`, which adds nothing beside any text.
  if (!starts && inner[0]?.raw === ".*") inner.shift();
  if (!ends && inner.at(-1)?.raw === ".*") inner.pop();
  // A bound would cut off a text that must end in some way, and misplace a word that it must include.
  const isFormat = !ends && inner.some(({ type }) => type !== "Character");
  const before = isFormat ? `${ANY}{0,${MOST_BEFORE_FORMAT}}` : `${ANY}*`;
  return (starts ? "" : before) + inner.map(write).join("") + (ends ? "" : `${ANY}*`);
}

function write(node: AST.Element): string {
  if (node.type === "Quantifier") return repeat(node);
  if (node.type !== "Group" && node.type !== "CapturingGroup") return writeSet(rangesOf(node));
  if (node.type === "Group" && node.modifiers) throw new NotPortable();
  return `(${node.alternatives.map(({ elements }) => elements.map(write).join("")).join("|")})`;
}

function repeat({ element, min, max }: AST.Quantifier): string {
  const isFree = max === Infinity;
  if ((isFree ? min : max) > MOST_REPEATS) throw new NotPortable();
  const isSet = element.type === "CharacterClass" || element.type === "CharacterSet";
  const inner = isSet && isFree && min <= 1 ? repeatedSet(rangesOf(element)) : write(element);
  if (isFree) return inner + (["*", "+"][min] ?? `{${min},}`);
  return inner + (min === max ? `{${min}}` : min === 0 && max === 1 ? "?" : `{${min},${max}}`);
}

/** An escape is added only if the set also holds the two characters that spell it, so either reading of it is right. */
function repeatedSet(ranges: Range[]): string {
  const has = (text: string) =>
    [...text].map(single).every(([code]) => ranges.some(([first, last]) => first <= code && code <= last));
  const letters = [has('"') && '"', "\\\\", has("\nn") && "n", has("\tt") && "t"].filter(Boolean).join("");
  return has("\\") ? `(${writeSet(ranges)}|\\\\[${letters}])` : writeSet(ranges);
}

function rangesOf(node: AST.Node): Range[] {
  if (node.type === "Character") return [[node.value, node.value]];
  if (node.type === "CharacterClassRange") return [[node.min.value, node.max.value]];
  const ranges =
    node.type === "CharacterClass" ? node.elements.flatMap(rangesOf) : node.type === "CharacterSet" && SETS[node.kind];
  if (!ranges) throw new NotPortable();
  return "negate" in node && node.negate ? complement(ranges) : ranges;
}

function complement(ranges: Range[]): Range[] {
  const gaps: Range[] = [];
  let next = 0;
  for (const [first, last] of ranges.toSorted(([a], [b]) => a - b)) {
    if (first > next) gaps.push([next, first - 1]);
    next = Math.max(next, last + 1);
  }
  return next > LAST ? gaps : [...gaps, [next, LAST]];
}

/** Punctuation goes in a class, because grammars disagree on escapes outside one. */
function writeSet(ranges: Range[]): string {
  const excluded = complement(complement([...complement(ranges), ...ESCAPED]));
  const included = complement(excluded);
  if (included.length === 0) throw new NotPortable();
  const isOpen = included.at(-1)?.[1] === LAST;
  const listed = (isOpen ? excluded : included)
    .map(([first, last]) => (first === last ? inClass(first) : `${inClass(first)}-${inClass(last)}`))
    .join("");
  if (isOpen) return `[^${listed}]`;
  // llama.cpp would repeat only the last byte of a bare letter that is not ASCII.
  return /^\w$/.test(listed) ? listed : /^\p{L}$/u.test(listed) ? `(${listed})` : `[${listed}]`;
}

function inClass(code: number): string {
  if (code >= 0xd800 && code <= 0xdfff) throw new NotPortable();
  const character = String.fromCodePoint(code);
  if (code > 0xffff || /[\p{L}\d _.,:;@/+=#%!']/u.test(character)) return character;
  return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
}
