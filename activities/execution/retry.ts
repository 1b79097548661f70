import type { Retry } from "../../src/pipeline/policy.js";
import type { FailedFact } from "../../src/protocol/facts.js";
import type { ModelRef } from "../../src/protocol/identity.js";
import type { StepMemory } from "../../src/protocol/steps.js";
import type { AttemptFailure } from "./attempt-failure.js";

export interface RetryLimits {
  retry: Retry;
  /** For a model: how many failures may have been billed. */
  maxBilled?: number;
  /** For a model that another follows in the stage's list: the one that a fallback would give up. */
  fallbackFrom?: ModelRef;
  /** For a model: what is left of `scheduleToCloseTimeout`. */
  leftMs?: number;
}

/** A model that fails like this is not worth waiting for while another can be asked. */
const OUT_OF_SERVICE = new Set(["quota", "unavailable", "model_not_found"]);
const TRIES_BEFORE_FALLBACK = 3;
/** Waiting cures none of these. */
const NO_WAIT = new Set(["schema_validation", "interrupted", "response_lost"]);
export const LONGEST_RETRY_AFTER_MS = 600_000;

/** What follows a failed attempt. `jitter` is a random number from 0 to 1. */
export function decideRetry(
  { code, details }: AttemptFailure,
  memory: Pick<StepMemory, "failures" | "billed">,
  { retry, maxBilled, fallbackFrom, leftMs = Number.POSITIVE_INFINITY }: RetryLimits,
  jitter: number,
): { next: FailedFact["next"]; delayMs: number } {
  const { retryable = false, billed = true, stillRunning, retryAfterMs = 0, types = [] } = details;
  const curable = retryable && ![code, ...types].some((type) => retry.nonRetryableErrorTypes.includes(type));
  const wait = retryAfterMs > 0 ? Math.min(retryAfterMs, LONGEST_RETRY_AFTER_MS) : 0;
  // The line does the backing off.
  if (curable && details.backInLine) return { next: "retry", delayMs: Math.max(1, Math.ceil(wait)) };
  const failures = memory.failures + 1;
  const paidOut = maxBilled !== undefined && billed && !stillRunning && memory.billed + 1 >= maxBilled;
  const usedUp = paidOut || failures >= retry.maximumAttempts;

  if (fallbackFrom && !(curable && stillRunning && !usedUp)) {
    const waitedEnough = !billed && failures >= TRIES_BEFORE_FALLBACK;
    if (OUT_OF_SERVICE.has(code) || (curable && (usedUp || waitedEnough))) return { next: "fallback", delayMs: 1 };
  }
  if (!curable || usedUp) return { next: "stop", delayMs: 1 };
  // Never zero, which to Temporal means no more retries.
  if (NO_WAIT.has(code)) return { next: "retry", delayMs: 1 };

  const backoff = Math.min(retry.maximumInterval, retry.initialInterval * retry.backoffCoefficient ** memory.failures);
  const delayMs = Math.max(backoff * (1 - jitter / 5), wait * (1 + jitter / 2));
  if (delayMs > leftMs) return { next: "stop", delayMs: 1 };
  return { next: stillRunning ? "resume" : "retry", delayMs: Math.max(1, Math.ceil(delayMs)) };
}
