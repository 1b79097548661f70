/** Control characters other than newline and tab, and the overrides that reorder a line. */
const CONTROLS = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

export function escapeControls(text: string): string {
  return text.replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** JSON that cannot drive a terminal. `JSON.stringify` alone leaves DEL and the C1 controls as they are. */
export function plainJson(value: unknown, indent?: number): string {
  return escapeControls(JSON.stringify(value ?? null, null, indent));
}
