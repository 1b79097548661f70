import type { Model, ModelAccount } from "../../src/models/model.js";
import type { StepMemory } from "../../src/protocol/steps.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import { refuseNewWork } from "../execution/refusals.js";
import type { StepContext } from "../worker-state.js";
import type { CallJournal } from "./journal.js";

/** After a longer wait, what the run last said may be out of date. */
const FRESH_MS = 50;

/** Waits for room for a new request, and refuses one that the run no longer allows. Returns the release of the room. */
export async function admit(
  { worker, execution }: StepContext,
  journal: CallJournal,
  model: Model,
): Promise<() => void> {
  refuseRequest(execution.memory);
  const began = Date.now();
  const release = await worker.modelQueue.acquire(model, await accountOf(model, execution), execution.signal);
  try {
    // The calls that this one waited for may have spent the budget, or lost the run's output.
    if (Date.now() - began > FRESH_MS) await journal.refresh();
    refuseRequest(execution.memory);
    return release;
  } catch (error) {
    release();
    throw error;
  }
}

/** Counts a response that is already running. A resume waits for nothing, not even to learn whose it is. */
export function admitResume({ worker, execution }: StepContext, model: Model): () => void {
  const room = accountOf(model, execution).then(
    (account) => worker.modelQueue.occupy(model, account),
    // Reading the response meets the same failure, and reports it.
    () => undefined,
  );
  return () => void room.then((release) => release?.());
}

/** The account that a call counts against. A key is fetched for this only where there is a limit to keep. */
async function accountOf(model: Model, { tags, signal }: Execution): Promise<ModelAccount | undefined> {
  const salt = "concurrency";
  if (model.currentAccount && model.concurrency !== undefined) return model.currentAccount(salt, { tags, signal });
  return model.account?.(salt);
}

function refuseRequest(memory: StepMemory): void {
  refuseNewWork(memory);
  if (!memory.overBudget) return;
  const message = "the run's token budget is spent, so no new call was made.";
  throw new AttemptFailure("budget_exceeded", message, { billed: false });
}
