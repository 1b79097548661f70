import { ApplicationFailure, CancelledFailure, CompleteAsyncError } from "@temporalio/activity";
import { messageOf, shorten, withoutCredentials } from "../../src/protocol/text.js";

const MAX_CAUSES = 5;
const MAX_MESSAGE = 5_000;
const MAX_STACK = 10_000;

/**
 * A copy of whatever an activity threw that is safe to hand to Temporal: bounded, free of credentials, and well formed.
 * The SDK ends the whole worker on a failure that holds half a surrogate pair.
 */
export function storableFailure(thrown: unknown, depth = 0): Error {
  if ((thrown instanceof CancelledFailure || thrown instanceof CompleteAsyncError) && depth === 0) return thrown;
  const error = thrown instanceof Error ? thrown : undefined;
  // Only the outermost failure is Restage's own, and tells Temporal and the workflow what to do.
  const own = thrown instanceof ApplicationFailure && depth === 0 ? thrown : undefined;
  const type = (thrown instanceof ApplicationFailure && thrown.type) || error?.constructor?.name || "Error";
  const failure = ApplicationFailure.create({
    message: shorten(messageOf(thrown), MAX_MESSAGE),
    type: shorten(messageOf(type), 200),
    nonRetryable: own?.nonRetryable ?? undefined,
    details: own?.details ?? undefined,
    nextRetryDelay: own?.nextRetryDelay ?? undefined,
    category: own?.category ?? undefined,
    cause: error?.cause && depth < MAX_CAUSES ? storableFailure(error.cause, depth + 1) : undefined,
  });
  failure.stack = typeof error?.stack === "string" ? shorten(withoutCredentials(error.stack), MAX_STACK) : "";
  return failure;
}
