import { setTimeout as sleep } from "node:timers/promises";
import type { Fact } from "../../src/protocol/facts.js";
import { AttemptFailure } from "./attempt-failure.js";
import type { Execution } from "./execution.js";
import { refuseLostResult, refuseNewWork } from "./refusals.js";
import { crashesBefore } from "./requeue.js";

/** How long a user's code may go on after SIGTERM. Orchestrators commonly kill at 30 s. */
export const DRAIN_MS = 20_000;
/** How long a cancelled run waits to hear how the code that was running ended. */
const CANCEL_GRACE_MS = 3_000;

/** Gives the code its abort signal. Code that never asks for it cannot have been cut short by it. */
export type TakeSignal = () => AbortSignal;

/** Runs one attempt of a step that is a user's code, under the step's timeout and the rules for stopping. */
export async function runOwnCode(
  execution: Execution,
  code: (takeSignal: TakeSignal) => Promise<Fact[]>,
): Promise<Fact[]> {
  if (crashesBefore(execution.context) > 0) {
    await refuseLostResult(execution);
    // Counted as an attempt, so that code which kills its worker is not run for ever.
    throw new AttemptFailure("interrupted", "its worker was lost while it ran.", { retryable: true });
  }
  refuseNewWork(execution.memory);
  execution.signal.throwIfAborted();
  execution.startTimeout();
  execution.onShutdownWait(DRAIN_MS);

  let heedsSignal = false;
  const running = code(() => {
    heedsSignal = true;
    return execution.signal;
  });
  try {
    return await execution.untilStopped(running);
  } catch (error) {
    if (execution.stopped !== "cancelled" || execution.context.info.isLocal) throw error;
    const ending = await Promise.race([running.catch(() => "threw" as const), sleep(CANCEL_GRACE_MS)]);
    if (Array.isArray(ending)) return heedsSignal ? ending.map(notToBeReused) : ending;
    // Without this fact the run reports that the outcome is unknown.
    if (ending === "threw") {
      execution.outbox.add({ type: "failed", code: "cancelled", message: "the run was cancelled.", next: "stop" });
    }
    throw error;
  }
}

/** What code returns after it has seen the signal may be half a result. It is recorded, and a rerun runs the code again. */
function notToBeReused(fact: Fact): Fact {
  if (fact.type === "ended") return { ...fact, digest: undefined };
  return fact.type === "tool-result" ? { ...fact, afterAbort: true } : fact;
}
