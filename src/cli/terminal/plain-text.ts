// Text from users and models passes through one of these before it is printed, so it cannot drive the terminal.

import { escapeControls } from "../../protocol/plain-json.js";

export { plainJson } from "../../protocol/plain-json.js";

export function plainText(text: string): string {
  return escapeControls(text.replaceAll("\r\n", "\n"));
}

/** Plain text on one line, cut to `maxLength` characters. */
export function oneLine(text: string, maxLength = Number.POSITIVE_INFINITY): string {
  const line = plainText(text.replace(/\s+/g, " "));
  return line.length > maxLength ? `${line.slice(0, maxLength - 1).replace(/\p{Surrogate}$/u, "")}…` : line;
}

/** An argument of a suggested command, quoted so that pasting it into a shell runs nothing else. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${oneLine(text).replaceAll("'", "'\\''")}'`;
}
