import {
  ActivityFailure,
  ApplicationFailure,
  ChildWorkflowFailure,
  isCancellation,
  TemporalFailure,
  TimeoutFailure,
} from "@temporalio/workflow";
import type { EndedFact, Fact } from "../../src/protocol/facts.js";
import { type Failure, HALTED } from "../../src/protocol/result.js";
import { STORAGE_FAILURE_TYPE } from "../../src/protocol/wire.js";

/** A step that has failed for good. `facts` are what its last attempt had not yet reported. */
export class StepFailure extends Error {
  constructor(
    readonly failure: Failure & { stage?: string },
    readonly facts: Fact[] = [],
    override readonly cause?: Error,
  ) {
    super(failure.message);
  }
}

const TIMEOUTS: Record<string, string> = {
  SCHEDULE_TO_START: "no worker took it within scheduleToStartTimeout.",
  SCHEDULE_TO_CLOSE: "it did not end within scheduleToCloseTimeout.",
};

/** The failure that an activity or a child workflow threw, without Temporal's wrapper. */
export function unwrap(error: unknown): unknown {
  return error instanceof ActivityFailure || error instanceof ChildWorkflowFailure ? (error.cause ?? error) : error;
}

/** How a stage ends that met this failure. */
export function endedBy(failure: StepFailure["failure"]): EndedFact {
  if (failure.code === HALTED) return { type: "ended", status: "skipped", halted: true };
  return { type: "ended", status: "failed", error: failure };
}

/**
 * Anything but a failure of Temporal's is a fault in this workflow, and is thrown again. That fails the workflow task
 * and not the stage, so the run waits for a worker that has the fix.
 */
export function toStepFailure(error: unknown): StepFailure {
  if (error instanceof StepFailure) return error;
  if (!(error instanceof TemporalFailure)) throw error;
  const inner = unwrap(error);
  // Restage's activities attach their unreported facts, and no others run here.
  const facts: Fact[] =
    inner instanceof ApplicationFailure && Array.isArray(inner.details?.[0]) ? inner.details[0] : [];
  if (isCancellation(error) || (error instanceof ActivityFailure && error.retryState === "CANCEL_REQUESTED")) {
    return new StepFailure({ code: "cancelled", message: "the run was cancelled." }, facts);
  }
  if (inner instanceof TimeoutFailure) {
    const last = inner.cause ? ` The last attempt said: ${inner.cause.message}` : "";
    return new StepFailure({ code: "timeout", message: (TIMEOUTS[inner.timeoutType ?? ""] ?? "it timed out.") + last });
  }
  const message = inner instanceof Error ? inner.message || inner.name : String(inner);
  if (!(inner instanceof ApplicationFailure)) return new StepFailure({ code: "error", message });
  const text = facts.findLast((fact) => fact.type === "failed")?.text;
  // The SDK fails a local activity in this way when its result cannot be stored.
  const code = inner.type === STORAGE_FAILURE_TYPE ? "storage_unavailable" : (inner.type ?? "error");
  return new StepFailure({ code, message, text }, facts, inner.cause);
}
