// A run's tags: what they may be, and how Temporal's search knows them.
import { jsonBytes } from "./json.js";

/** Names and values that say whose work a run is, such as `{ tenant: "acme" }`. They never change. */
export type Tags = Readonly<Record<string, string>>;

/** What a function that only needs to know whose run it serves is given. */
export interface TagsContext {
  /** The run's tags. Empty if it has none. */
  tags: Tags;
}

export const NO_TAGS: Tags = Object.freeze({});

/** The search attribute, a KeywordList, that holds one `name=value` for each tag. */
export const TAGS_ATTRIBUTE = "RestageTags";

const MAX_TAGS = 20;
const MAX_NAME = 64;
const MAX_VALUE = 256;
/** Temporal ends a workflow that sets a search attribute of over 2 KiB. */
const MAX_SEARCH_BYTES = 1_900;

/** These mean something in a query, or to the full-text index of SQLite, which splits a list at each ♡. */
const SPECIAL = /[%"'`\\♡\p{Cc}]/gu;

function escaped(text: string): string {
  return text.replace(SPECIAL, (character) => (character === "'" ? "%27" : encodeURIComponent(character)));
}

/** The values of the search attribute. Different tags give different values, and each is safe between quotes. */
export function searchTerms(tags: Tags): string[] {
  return Object.entries(tags).map(([name, value]) => `${escaped(name).replaceAll("=", "%3D")}=${escaped(value)}`);
}

function isText(text: unknown, longest: number): boolean {
  return typeof text === "string" && text.length > 0 && text.length <= longest && !/\p{Cs}/u.test(text);
}

/** Says why a value cannot be a run's tags. */
export function tagsProblem(tags: unknown): string | undefined {
  if (Object.prototype.toString.call(tags) !== "[object Object]") {
    return `tags must be an object of texts, such as { tenant: "acme" }.`;
  }
  const entries = Object.entries(Object(tags));
  if (entries.length > MAX_TAGS) return `there are ${entries.length} tags, over the limit of ${MAX_TAGS}.`;
  for (const [name, value] of entries) {
    const tag = `tag ${JSON.stringify(name.slice(0, MAX_NAME))}`;
    if (name === "__proto__") return `${tag} has a name that JavaScript reserves.`;
    if (!isText(name, MAX_NAME)) return `the name of ${tag} must be 1 to ${MAX_NAME} whole characters.`;
    if (typeof value !== "string") return `${tag} must be text, and it is ${value === null ? null : typeof value}.`;
    if (!isText(value, MAX_VALUE)) return `${tag} must be 1 to ${MAX_VALUE} whole characters.`;
  }
  const bytes = jsonBytes(searchTerms(Object(tags)));
  return bytes > MAX_SEARCH_BYTES ? `the tags take ${bytes} bytes, over the limit of ${MAX_SEARCH_BYTES}.` : undefined;
}

/** No tags are written as nothing at all, so that a run without them stores nothing more. */
export function unlessEmpty(tags: Tags | undefined): Tags | undefined {
  return tags && Object.keys(tags).length > 0 ? tags : undefined;
}

export function hasTags(tags: Tags, wanted: Tags): boolean {
  return Object.entries(wanted).every(([name, value]) => tags[name] === value);
}

export function sameTags(one: Tags | undefined, other: Tags | undefined): boolean {
  return hasTags(one ?? NO_TAGS, other ?? NO_TAGS) && hasTags(other ?? NO_TAGS, one ?? NO_TAGS);
}
