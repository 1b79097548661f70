import { ApplicationFailure } from "@temporalio/activity";
import { ModelError } from "../../src/models/model-error.js";
import type { Fact, FailedFact } from "../../src/protocol/facts.js";
import { StageError } from "../../src/protocol/stage-error.js";
import { clip, messageOf, shorten } from "../../src/protocol/text.js";

const MAX_CODE = 200;
const MAX_MESSAGE = 2_000;
const MAX_TEXT = 20_000;

export interface FailureDetails
  extends Pick<FailedFact, "usage" | "text" | "abandoned" | "unjudged" | "isStageError" | "backInLine"> {
  retryable?: boolean;
  /** Whether it counts toward `maxAttempts`. Default true. */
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

/** Why an attempt failed, in the one form that the retry decision reads. Its text is safe to store. */
export class AttemptFailure extends Error {
  readonly code: string;

  constructor(
    code: string,
    message: string,
    readonly details: FailureDetails = {},
  ) {
    super(shorten(message, MAX_MESSAGE));
    // Plain JavaScript can give a StageError any code.
    this.code = clip(messageOf(code), MAX_CODE) || "error";
  }

  static from(error: unknown): AttemptFailure {
    if (error instanceof AttemptFailure) return error;
    const message = messageOf(error);
    if (ModelError.is(error)) {
      const { code, retryable, billed, retryAfterMs, stillRunning, tokenUsage: usage } = error;
      const text = code === "schema_validation" || error.text === undefined ? undefined : clip(error.text, MAX_TEXT);
      // The provider may only have failed to find a lost response, so it is cancelled in case it still runs.
      const abandoned = code === "response_lost";
      return new AttemptFailure(code, message, {
        retryable,
        billed,
        retryAfterMs,
        stillRunning,
        usage,
        text,
        abandoned,
      });
    }
    if (StageError.is(error)) {
      const { code = "error", retryable, cause } = error;
      return new AttemptFailure(code, message, { retryable, cause, isStageError: true });
    }
    if (error instanceof ApplicationFailure) {
      return new AttemptFailure(error.type || "error", message, { retryable: !error.nonRetryable, cause: error });
    }
    if (!(error instanceof Error)) return new AttemptFailure("error", message, { retryable: true });
    const types = [error.name, error.constructor?.name];
    return new AttemptFailure("error", message, { retryable: true, types, cause: error });
  }

  /** A copy, with what an outer layer knows. */
  with(details: FailureDetails): AttemptFailure {
    return new AttemptFailure(this.code, this.message, { ...this.details, ...details });
  }
}

export function storageFailure(reason: string): AttemptFailure {
  const message = `external storage failed, so the step was not run again. Mend the storage, and rerun. ${reason}.`;
  return new AttemptFailure("storage_unavailable", messageOf(message), { billed: true, abandoned: true });
}
