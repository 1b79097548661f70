/** What to tell a person about something that was thrown, which need not be an `Error`. */
export function messageOf(thrown: unknown): string {
  // Node reports a refused connection to a name with several addresses as an AggregateError with no message.
  if (thrown instanceof AggregateError && !thrown.message) return thrown.errors.map(messageOf).join("; ");
  return thrown instanceof Error ? thrown.message || thrown.name : String(thrown);
}
