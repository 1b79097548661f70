import { ApplicationFailure, CancelledFailure } from "@temporalio/activity";
import { ModelError } from "../../src/models/model-error.js";
import type { FailedFact, Report } from "../../src/protocol/facts.js";
import type { Timing } from "../../src/protocol/plan.js";
import { LineFull } from "../model-call/model-queue.js";
import { decide, type Limits, Setback } from "./attempt-failure.js";
import type { Execution } from "./execution.js";
import { RunUnreachable } from "./outbox.js";
import { type Baton, passOn } from "./requeue.js";

const UNREACHABLE_PATIENCE_MS = 600_000;

/**
 * Ends an execution that has no result, in the way that makes Temporal do the right thing next. Only a local
 * activity returns: its failure is reported in its result, and its retry is an ordinary activity.
 */
export async function settleFailure(
  execution: Execution,
  error: unknown,
  limits: Limits,
  timing: Timing,
): Promise<Report> {
  const { context, outbox, stopped, args } = execution;
  if (stopped === "cancelled" || stopped === "replaced") {
    // Leaving is not cancelling: the workflow cancels the ids that it knows, and a successor reads them.
    if (!context.info.isLocal) await outbox.flush().catch(() => undefined);
    throw stopped === "cancelled" ? new CancelledFailure("Cancelled") : passOn(context, HANDED_OVER);
  }
  if (stopped === "shutdown" && !ModelError.is(error)) {
    if (context.info.isLocal) return { step: args.step, facts: [], escalate: { delayMs: 0 } };
    throw passOn(context, HANDED_OVER);
  }
  if (error instanceof LineFull) {
    const delayMs = 2_000 + Math.round(Math.random() * 3_000);
    throw passOn(context, { code: "queued", message: "Waiting for room under the model's concurrency.", delayMs });
  }
  if (error instanceof RunUnreachable) {
    throw passOn(context, { code: "run_unreachable", message: error.message, patienceMs: UNREACHABLE_PATIENCE_MS });
  }

  const setback =
    stopped === "timeout"
      ? new Setback("timeout", `it did not end within ${timing.startToClose} ms.`, { retryable: true, abandoned: true })
      : Setback.from(error);
  const { code, message, details } = setback;
  const { next, delayMs } = decide(setback, execution.memory, limits, Math.random());
  const fact: FailedFact = {
    type: "failed",
    code,
    message,
    next,
    billed: (details.billed ?? true) && next !== "resume",
    usage: details.usage,
    text: details.text,
    stage: details.stage,
    abandoned: details.abandoned || details.stillRunning,
  };
  const cause = details.cause === undefined ? undefined : ApplicationFailure.fromError(details.cause);
  outbox.add(...(details.answer ? [details.answer] : []), fact);

  if (next === "stop") {
    throw ApplicationFailure.create({
      message,
      type: code,
      nonRetryable: true,
      details: [await outbox.drain()],
      cause,
    });
  }
  if (context.info.isLocal) return { step: args.step, facts: await outbox.drain(), escalate: { delayMs } };
  // Saved before the throw, so that the next attempt knows of it whatever happens to this worker.
  await outbox.flush();
  context.heartbeat({ ended: context.info.attempt } satisfies Baton);
  throw ApplicationFailure.create({ message, type: code, nextRetryDelay: delayMs, cause });
}

const HANDED_OVER = { code: "handed_over", message: "Left to another execution.", delayMs: 1 };
