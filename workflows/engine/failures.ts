import {
  ActivityFailure,
  ApplicationFailure,
  ChildWorkflowFailure,
  isCancellation,
  TimeoutFailure,
} from "@temporalio/workflow";
import type { Fact } from "../../src/protocol/facts.js";
import type { Failure } from "../../src/protocol/result.js";
import { messageOf } from "../../src/protocol/text.js";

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

export function toStepFailure(error: unknown): StepFailure {
  if (error instanceof StepFailure) return error;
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
  const message = messageOf(inner);
  if (!(inner instanceof ApplicationFailure)) return new StepFailure({ code: "error", message });
  const text = facts.findLast((fact) => fact.type === "failed")?.text;
  return new StepFailure({ code: inner.type ?? "error", message, text }, facts, inner.cause);
}
