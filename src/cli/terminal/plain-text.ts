// Text from users and models passes through one of these before it is printed, so it cannot drive the terminal.

/** Control characters other than newline and tab, and the overrides that reorder a line. */
const CONTROLS = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

function escapeControls(text: string): string {
  return text.replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function plainText(text: string): string {
  return escapeControls(text.replaceAll("\r\n", "\n"));
}

/** Plain text on one line, cut to `maxLength` characters. */
export function oneLine(text: string, maxLength = Number.POSITIVE_INFINITY): string {
  const line = plainText(text.replace(/\s+/g, " "));
  return line.length > maxLength ? `${line.slice(0, maxLength - 1).replace(/\p{Surrogate}$/u, "")}…` : line;
}

/** JSON that parses to the same value. `JSON.stringify` alone leaves DEL and the C1 controls as they are. */
export function plainJson(value: unknown, indent?: number): string {
  return escapeControls(JSON.stringify(value ?? null, null, indent));
}

/** An argument of a suggested command, quoted so that pasting it into a shell runs nothing else. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${oneLine(text).replaceAll("'", "'\\''")}'`;
}
