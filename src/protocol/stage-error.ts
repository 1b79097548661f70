import type { StageReport } from "./result.js";
import type { TokenUsage } from "./usage.js";

export interface StageErrorOptions {
  /** A stable name for the kind of failure. Default `error`. */
  code?: string;
  /** Default false: the stage fails at once. */
  retryable?: boolean;
  cause?: unknown;
}

/** Throw one to fail a stage with a code of your own. `run.result()` rejects with one, which says which stage failed. */
export class StageError extends Error {
  override readonly name = "StageError";
  readonly code: string;
  readonly retryable: boolean;
  /** The stage that failed the run. Absent when none did, as with bad input or a cancel. */
  stage?: string;
  /** The start of what the model had written. */
  text?: string;
  /** What the failed run had used. */
  usage?: TokenUsage;
  stages?: Record<string, StageReport>;

  constructor(message: string, { code = "error", retryable = false, cause }: StageErrorOptions = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.retryable = retryable;
  }

  /** Goes by name, because a pipeline file and the worker that loads it may each have their own copy of Restage. */
  static is(error: unknown): error is StageError {
    return error instanceof Error && error.name === "StageError";
  }
}
