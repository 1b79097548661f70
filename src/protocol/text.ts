// Text from users and providers, made safe to store and to send.

/** Replaces each half of a surrogate pair that stands alone. Temporal and providers refuse text that holds one. */
export function wellFormed(text: string): string {
  return text.toWellFormed();
}

/** At most `length` UTF-16 units of well-formed text, never cut inside a character. */
export function clip(text: string, length: number): string {
  return wellFormed(text.length > length ? text.slice(0, length).replace(/[\ud800-\udbff]$/, "") : text);
}

/** Like `clip`, and an ellipsis shows that something was cut. */
export function shorten(text: string, length: number): string {
  return clip(text, length) + (text.length > length ? "…" : "");
}

export const REDACTED = "[redacted]";

const URL_USER = /(?<=:\/\/)[^\s/?#"']{1,500}(?=@)/g;
const SECRET_PARAMETER = /(?<=[?&;][\w-]{0,30}(?:key|token|secret|passw(?:or)?d|pwd|signature|sig)=)[^\s&;"']+/gi;
const AUTHORIZATION = /(?<=\b(?:Bearer|Basic) )(?=[a-z]{0,30}[A-Z\d])[\w.~+/=-]{16,}/g;

/** Takes out the credentials that errors commonly quote: those in a URL, and an Authorization header's. */
export function withoutCredentials(text: string): string {
  return text.replace(URL_USER, REDACTED).replace(SECRET_PARAMETER, REDACTED).replace(AUTHORIZATION, REDACTED);
}

/** What to tell a person about something that was thrown, which need not be an `Error`. It is safe to store. */
export function messageOf(thrown: unknown): string {
  // Node reports a refused connection to a name with several addresses as an AggregateError with no message.
  if (thrown instanceof AggregateError && !thrown.message) return thrown.errors.map(messageOf).join("; ");
  try {
    return wellFormed(withoutCredentials(String(thrown instanceof Error ? thrown.message || thrown.name : thrown)));
  } catch {
    return "Something was thrown that has no text.";
  }
}
