import { ApplicationFailure, CancelledFailure, TerminatedFailure, TimeoutFailure } from "@temporalio/common";
import type { RunFailure } from "../protocol/result.js";
import { StageError } from "../protocol/stage-error.js";

/** The failure of a workflow, or of one of its updates, as the error that callers see. */
export function toStageError(failure: Error | undefined, runId: string): StageError {
  if (failure instanceof ApplicationFailure) {
    // Restage's workflow is the only one that a run can be, and its details are a RunFailure.
    const { stage, text, usage, stages }: Partial<RunFailure> = Object(failure.details?.[0]);
    const error = new StageError(failure.message, { code: failure.type ?? "error", cause: failure.cause });
    return Object.assign(error, { stage, text, usage, stages });
  }
  const [code, what] =
    failure instanceof CancelledFailure
      ? ["cancelled", "was cancelled"]
      : failure instanceof TerminatedFailure
        ? ["terminated", "was terminated"]
        : failure instanceof TimeoutFailure
          ? ["timeout", "timed out"]
          : ["error", "failed"];
  return new StageError(`Run "${runId}" ${what}.`, { code, cause: failure });
}
