// The two ways in which an execution leaves an open request without reading it.
import { ModelError } from "../../src/models/model-error.js";
import { type GiveUpReason, MAX_CRASHES, READER_PATIENCE_MS } from "../../src/protocol/state/model-call.js";
import { UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import { justBeganWaiting, Requeue, requeueStreak } from "../execution/requeue.js";

const UNREADABLE = "response_unreadable";

export function passedOnMs({ context }: Execution): number {
  return requeueStreak(context, UNREADABLE).waitedMs;
}

/** Offers a saved response to the other workers, one of which may have the model and the key to read it. */
export async function passOn({ context, outbox }: Execution, reason?: string): Promise<never> {
  const message = `this worker has no model, or no key, that can read the saved response. ${reason ?? "Others are being tried."}`;
  if (justBeganWaiting(context, UNREADABLE))
    await outbox.flush({ type: "warning", code: "waiting_for_worker", message });
  throw new Requeue(UNREADABLE, message, { delayMs: 500 + Math.round(Math.random() * 500) });
}

/** A response that lacks only a working key is passed on for a while, which uses no attempt. Otherwise this returns. */
export async function waitForKey(execution: Execution, error: unknown): Promise<void> {
  if (!ModelError.is(error) || (error.code !== "authentication" && error.code !== "key_unavailable")) return;
  // The next model in the list may be billed to someone else, and trouble with a key is no reason for that.
  execution.retryLimits.fallbackFrom = undefined;
  if (!error.stillRunning || passedOnMs(execution) >= READER_PATIENCE_MS) return;
  await passOn(execution, error.code === "key_unavailable" ? error.message : undefined);
}

export function giveUp(reason: GiveUpReason): AttemptFailure {
  const lost = { retryable: true, abandoned: true, usage: UNKNOWN_USAGE };
  switch (reason) {
    case "crashes": {
      const message = `its worker died or stopped heartbeating ${MAX_CRASHES} times. If the stage's own code blocks the event loop, raise heartbeatTimeout.`;
      return new AttemptFailure("interrupted", message, { abandoned: true });
    }
    case "reset":
      return new AttemptFailure("interrupted", "the run was reset.", { ...lost, billed: false });
    case "id-lost":
      return new AttemptFailure("interrupted", "its worker was lost before the response could be saved.", lost);
    case "no-reader":
      return new AttemptFailure("response_lost", "no worker has the model that made the saved response.", lost);
  }
}
