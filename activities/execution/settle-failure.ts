import { ApplicationFailure, CancelledFailure } from "@temporalio/activity";
import { ModelError } from "../../src/models/model-error.js";
import type { FailedFact, Report } from "../../src/protocol/facts.js";
import { UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { describeChain, isStorageError } from "../../src/temporal/storage-errors.js";
import { AttemptFailure, storageFailure } from "./attempt-failure.js";
import type { Execution } from "./execution.js";
import type { HeartbeatDetails } from "./heartbeat-details.js";
import { RunUnreachable } from "./outbox.js";
import { Requeue } from "./requeue.js";
import { decideRetry } from "./retry.js";
import { lineAfterFailure, timeLeftMs } from "./time-in-line.js";

function handedOver(): Requeue {
  return new Requeue("handed_over", "Left to another execution.", { delayMs: 1 });
}

/**
 * Ends an execution that has no result, in the way that makes Temporal do the right thing next. Only a local
 * activity returns: its failure is reported in its result, and its retry is an ordinary activity.
 */
export async function settleFailure(execution: Execution, error: unknown): Promise<Report> {
  const { context, outbox, stopped, args, policy } = execution;
  if (stopped === "cancelled" || stopped === "replaced") {
    // Leaving cancels no response: the workflow cancels the ids that it knows, and a successor reads them.
    if (!context.info.isLocal) await outbox.flush().catch(() => undefined);
    throw stopped === "cancelled" ? new CancelledFailure("Cancelled") : handedOver();
  }
  if (stopped === "shutdown" && !ModelError.is(error) && !(error instanceof AttemptFailure)) {
    if (context.info.isLocal) return { step: args.step, facts: [], escalate: { delayMs: 0 } };
    throw handedOver();
  }
  if (stopped === "expired") {
    const details = { billed: false, abandoned: true, usage: UNKNOWN_USAGE };
    const message = "it did not end within scheduleToCloseTimeout.";
    return await reportFailure(execution, new AttemptFailure("timeout", message, details));
  }
  if (error instanceof RunUnreachable && isStorageError(error)) {
    return await reportFailure(execution, storageFailure(describeChain(error.cause)));
  }
  if (error instanceof Requeue) {
    if (context.info.isLocal) return { step: args.step, facts: [], escalate: { delayMs: 0 } };
    throw error;
  }
  const timeout = `it did not end within ${policy.timing.startToClose} ms.`;
  const failure =
    stopped === "timeout"
      ? new AttemptFailure("timeout", timeout, { retryable: true, abandoned: true })
      : AttemptFailure.from(error);
  return await reportFailure(execution, failure);
}

async function reportFailure(execution: Execution, failure: AttemptFailure): Promise<Report> {
  const { context, outbox, args, memory, retryLimits } = execution;
  const { code, message, details } = failure;
  const leftMs = memory.call && timeLeftMs(context, execution.policy.timing.scheduleToClose);
  const { next, delayMs } = decideRetry(failure, memory, { ...retryLimits, leftMs }, Math.random());
  const fact: FailedFact = {
    type: "failed",
    code,
    message,
    next,
    billed: (details.billed ?? true) && next !== "resume",
    usage: details.usage,
    text: details.text,
    abandoned: details.abandoned || details.stillRunning,
    unjudged: details.unjudged,
    isStageError: details.isStageError,
    backInLine: details.backInLine,
    model: next === "fallback" ? retryLimits.fallbackFrom : undefined,
  };
  // Whatever was thrown, `storableFailure` makes an error of it on the way out.
  const cause = details.cause as Error | undefined;
  const failed = { message, type: code, cause };
  if (code === "storage_unavailable")
    throw ApplicationFailure.create({ ...failed, nonRetryable: true, details: [[fact]] });

  outbox.add(...(details.answer ? [details.answer] : []), fact);
  if (next === "stop") {
    throw ApplicationFailure.create({ ...failed, nonRetryable: true, details: [await outbox.drain()] });
  }
  if (context.info.isLocal) return { step: args.step, facts: await outbox.drain(), escalate: { delayMs } };
  try {
    // Saved before the throw, so that the next attempt knows of it whatever happens to this worker.
    await outbox.flush();
  } catch (error) {
    if (!isStorageError(error)) throw error;
    return await reportFailure(execution, storageFailure(describeChain(error)));
  }
  execution.heartbeats.setPace("stopped");
  const line = lineAfterFailure(context, details.backInLine);
  context.heartbeat({ ended: context.info.attempt, line } satisfies HeartbeatDetails);
  throw ApplicationFailure.create({ ...failed, nextRetryDelay: delayMs });
}
