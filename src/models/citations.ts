import { shorten, wellFormed } from "../protocol/text.js";
import type { Citation } from "../protocol/transcript.js";

/** A longer address is left out, because a part of one leads nowhere. */
const LONGEST_URL = 8000;
const LONGEST_NAME = 500;

/** An address that a page can use as a link: http or https, with no password, spaces or control characters. */
function linkable(address: string): string | undefined {
  const url = address.length <= LONGEST_URL ? URL.parse(address) : null;
  if (url?.protocol !== "https:" && url?.protocol !== "http:") return undefined;
  if (/^https?:\/\/[^\s\p{C}]+$/u.test(address) && !url.username && !url.password) return address;
  url.username = "";
  url.password = "";
  return url.href;
}

/** A citation that is safe to store and show, or nothing if it names no source that can be. */
export function cleanCitation(given: { [Field in keyof Citation]?: unknown }): Citation | undefined {
  const citation: Citation = {};
  if (given.url) {
    const url = typeof given.url === "string" ? linkable(given.url) : undefined;
    if (url) citation.url = url;
    else if (!given.fileId) return undefined;
  }
  for (const field of ["title", "fileId", "filename"] as const) {
    const value = given[field];
    if (typeof value === "string" && value !== "") citation[field] = shorten(wellFormed(value), LONGEST_NAME);
  }
  return sourceOf(citation) === undefined ? undefined : citation;
}

/** What two citations of one source have in common. */
export function sourceOf({ url, fileId, filename, title }: Citation): string | undefined {
  return url ?? fileId ?? filename ?? title;
}
