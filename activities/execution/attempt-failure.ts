import { ApplicationFailure } from "@temporalio/activity";
import { ModelError } from "../../src/models/model-error.js";
import type { Retry } from "../../src/pipeline/policy.js";
import type { Fact, FailedFact } from "../../src/protocol/facts.js";
import { StageError } from "../../src/protocol/stage-error.js";
import type { StepMemory } from "../../src/protocol/steps.js";

const MAX_MESSAGE = 2_000;
const MAX_TEXT = 20_000;

export interface SetbackDetails extends Pick<FailedFact, "usage" | "text" | "abandoned" | "stage"> {
  retryable?: boolean;
  billed?: boolean;
  retryAfterMs?: number;
  /** The response is still running, so a retry reads it again and pays nothing. */
  stillRunning?: boolean;
  /** The names by which `nonRetryableErrorTypes` can match, besides the code. */
  types?: string[];
  /** The answer that was rejected. It is reported together with the failure, or not at all. */
  answer?: Fact;
  cause?: unknown;
}

/** Why an attempt failed, in the one form that the retry decision reads. */
export class Setback extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly details: SetbackDetails = {},
  ) {
    super(message.length > MAX_MESSAGE ? `${message.slice(0, MAX_MESSAGE)}…` : message);
  }

  static from(error: unknown): Setback {
    if (error instanceof Setback) return error;
    if (ModelError.is(error)) {
      const { code, message, retryable, billed, retryAfterMs, stillRunning, tokenUsage: usage } = error;
      const text = code === "schema_validation" ? undefined : error.text?.slice(0, MAX_TEXT);
      return new Setback(code, message, { retryable, billed, retryAfterMs, stillRunning, usage, text });
    }
    if (StageError.is(error)) {
      const { code, message, retryable, stage, cause } = error;
      return new Setback(code, message, { retryable, stage, cause });
    }
    if (error instanceof ApplicationFailure) {
      return new Setback(error.type || "error", error.message, { retryable: !error.nonRetryable, cause: error });
    }
    if (!(error instanceof Error)) return new Setback("error", String(error), { retryable: true });
    const types = [error.name, error.constructor.name];
    return new Setback("error", error.message || error.name, { retryable: true, types, cause: error });
  }
}

export interface Limits {
  retry: Retry;
  /** For a model: how many failures may have been billed. */
  maxBilled?: number;
  /** For a model: whether another follows it in the stage's list. */
  hasFallback?: boolean;
}

/** A model that fails like this is not worth waiting for while another can be asked. */
const OUT_OF_SERVICE = new Set(["quota", "unavailable", "model_not_found"]);
const TRIES_BEFORE_FALLBACK = 3;
/** Waiting cures none of these. */
const NO_WAIT = new Set(["schema_validation", "interrupted", "response_lost"]);
const LONGEST_RETRY_AFTER_MS = 600_000;

/** What follows a failed attempt. `jitter` is a random number from 0 to 1. */
export function decide(
  { code, details }: Setback,
  memory: Pick<StepMemory, "failures" | "billed">,
  { retry, maxBilled, hasFallback }: Limits,
  jitter: number,
): { next: FailedFact["next"]; delayMs: number } {
  const { retryable = false, billed = true, stillRunning, retryAfterMs = 0, types = [] } = details;
  const curable = retryable && ![code, ...types].some((type) => retry.nonRetryableErrorTypes.includes(type));
  const failures = memory.failures + 1;
  const paidOut = maxBilled !== undefined && billed && !stillRunning && memory.billed + 1 >= maxBilled;
  const usedUp = paidOut || failures >= retry.maximumAttempts;

  if (hasFallback && !(curable && stillRunning && !usedUp)) {
    const waitedEnough = !billed && failures >= TRIES_BEFORE_FALLBACK;
    if (OUT_OF_SERVICE.has(code) || (curable && (usedUp || waitedEnough))) return { next: "fallback", delayMs: 1 };
  }
  if (!curable || usedUp) return { next: "stop", delayMs: 1 };
  // Never zero, which to Temporal means no more retries.
  if (NO_WAIT.has(code)) return { next: "retry", delayMs: 1 };

  const backoff = Math.min(retry.maximumInterval, retry.initialInterval * retry.backoffCoefficient ** memory.failures);
  const wait = retryAfterMs > 0 ? Math.min(retryAfterMs, LONGEST_RETRY_AFTER_MS) : 0;
  const delayMs = Math.max(backoff * (1 - jitter / 5), wait * (1 + jitter / 2));
  return { next: stillRunning ? "resume" : "retry", delayMs: Math.max(1, Math.ceil(delayMs)) };
}
