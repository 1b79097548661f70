import { findNonJson, jsonBytes } from "../../src/protocol/json.js";
import { tooLargeMessage } from "../../src/protocol/limits.js";
import { AttemptFailure } from "./attempt-failure.js";

// Both checks fail a step for good: running it again would only make the same value again.

/** The value as it crosses a stage boundary. */
export function asJson(value: unknown, name: string): unknown {
  const problem = findNonJson(value, name);
  if (problem) throw new AttemptFailure("not_json", `${problem}, and what crosses a stage must be plain JSON.`);
  return value ?? null;
}

/** Temporal would retry an oversized result for ever. */
export function refuseTooLarge(value: unknown, name: string, limit: number): void {
  const bytes = jsonBytes(value);
  if (bytes > limit) throw new AttemptFailure("payload_too_large", tooLargeMessage(name, bytes, limit));
}
