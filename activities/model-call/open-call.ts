import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { Execution } from "../execution/execution.js";
import { leaveLine, whenTimeIsUp } from "../execution/time-in-line.js";
import type { WorkerState } from "../worker-state.js";
import { CallJournal } from "./journal.js";
import { EarlyAttachment } from "./take-over.js";

/** What an execution of a model round holds from its very start. */
export interface OpenCall {
  journal: CallJournal;
  early?: EarlyAttachment;
}

/** Puts the call on the worker's lease and takes it over from earlier executions, and then runs the round. */
export async function withOpenCall<T>(
  { leases, takeOvers }: WorkerState,
  execution: Execution,
  stage: LlmDefinition,
  round: (call: OpenCall) => Promise<T>,
): Promise<T> {
  leaveLine(execution.context);
  using _deadline = whenTimeIsUp(execution.context, stage.policy.timing.scheduleToClose, () =>
    execution.stop("expired"),
  );
  using place = stage.policy.leased ? leases.join(execution.context, () => execution.heartbeats.beat()) : undefined;
  using journal = new CallJournal(execution, place);
  using early = EarlyAttachment.begin(execution, stage);
  if (early) journal.setReading(true);
  await takeOvers.fence(execution, journal, early);
  journal.setReading(false);
  return await round({ journal, early });
}
