// Reasons not to begin an attempt. Each fails the step for good.
import { OUT_OF_SIGNALS } from "../../src/protocol/limits.js";
import { HALTED } from "../../src/protocol/result.js";
import type { StepMemory } from "../../src/protocol/steps.js";
import { STORAGE_FAILURE_TYPE } from "../../src/protocol/wire.js";
import { describeChain } from "../../src/temporal/storage-errors.js";
import { AttemptFailure, storageFailure } from "./attempt-failure.js";
import type { Execution } from "./execution.js";
import { callRun } from "./outbox.js";

export function refuseNewWork({ halted, outOfSignals }: StepMemory): void {
  if (halted) throw new AttemptFailure(HALTED, "nothing could use its result any more.", { billed: false });
  if (outOfSignals) throw new AttemptFailure(OUT_OF_SIGNALS.code, OUT_OF_SIGNALS.message, { billed: false });
}

export function madeUpFailure(): AttemptFailure {
  const message = "it would work on answers that the simulator made up, and this worker is real. Rerun the run.";
  return new AttemptFailure("simulated", message, { billed: false, abandoned: true });
}

/**
 * The SDK stores a large result after the activity has returned it, so a failure to store looks to the next execution
 * like a crash. Doing the work again would only lose it again.
 */
export async function refuseLostResult({ context, args }: Execution): Promise<void> {
  const description = await callRun(context, (run) => run.describe()).catch(() => undefined);
  const { lastFailure } = description?.raw.pendingActivities?.find(({ activityId }) => activityId === args.step) ?? {};
  if (lastFailure?.applicationFailureInfo?.type === STORAGE_FAILURE_TYPE)
    throw storageFailure(describeChain(lastFailure));
}
