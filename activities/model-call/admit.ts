import { type Model, type ModelAccount, modelName } from "../../src/models/model.js";
import { MODEL_QUEUE_MS } from "../../src/protocol/limits.js";
import type { StepMemory } from "../../src/protocol/steps.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { refuseNewWork } from "../execution/refusals.js";
import { enterLine, leaveLine } from "../execution/time-in-line.js";
import type { Line } from "../rate-limits/line.js";
import { placeOf, Turn } from "../rate-limits/turn.js";
import type { StepContext } from "../worker-state.js";
import type { CallJournal } from "./journal.js";
import type { ModelCall } from "./stream.js";

/** After a longer wait, what the run last said may be out of date. */
const FRESH_MS = 50;
/** A call waits this long for a model before a later one of its list is preferred. */
const FALLBACK_PATIENCE_MS = 10_000;

/** A call's room under its model's `concurrency` and, for a new request, its turn under the rate limit. */
export interface Admission {
  release(): void;
  turn?: Turn;
}

/** Waits for room for a new request, and refuses one that the run no longer allows. */
export async function admit(
  context: StepContext,
  journal: CallJournal,
  { model, request }: ModelCall,
): Promise<Admission> {
  const { worker, execution } = context;
  refuseRequest(execution.memory);
  const began = Date.now();
  const { account, line } = await lineOf(context, model);
  const turn = new Turn(context, model, line, request);
  enterLine(execution.context);
  const release = await worker.modelQueue.acquire(model, account, execution.signal, placeOf(execution, 0).isBatchRow);
  try {
    // The turn comes last, so that requests leave as evenly as they are let go.
    await turn.wait(Math.max(0, began + MODEL_QUEUE_MS - Date.now()));
    leaveLine(execution.context);
    // The calls that this one waited for may have spent the budget, or lost the run's output.
    if (Date.now() - began > FRESH_MS) await journal.refresh();
    refuseRequest(execution.memory);
    return { release, turn };
  } catch (error) {
    turn.giveBack();
    release();
    throw error;
  }
}

/** Counts a response that is already running. A resume waits for nothing, not even to learn whose it is. */
export function admitResume(context: StepContext, model: Model): Admission {
  const room = lineOf(context, model).then(
    ({ account }) => context.worker.modelQueue.occupy(model, account),
    // Reading the response meets the same failure, and reports it.
    () => undefined,
  );
  return { release: () => void room.then((release) => release?.()) };
}

/**
 * A later model of the list to ask, if the line for the first is long and that one's is shorter. The first is not given
 * up, so the call comes back to it if the other fails.
 */
export async function lessBusyModel(context: StepContext, models: Model[]): Promise<Model | undefined> {
  const { execution } = context;
  const [first, ...others] = models;
  if (!first || others.length === 0) return undefined;
  const waitFor = async (model: Model): Promise<number> =>
    (await lineOf(context, model)).line?.expectedWaitMs(placeOf(execution, 0)) ?? 0;

  // Trouble with a key is reported when its model is asked, and is no reason to ask another.
  let best = { model: first, waitMs: await waitFor(first).catch(() => 0) };
  for (const model of others) {
    if (best.waitMs <= FALLBACK_PATIENCE_MS) break;
    const waitMs = await waitFor(model).catch(() => Number.POSITIVE_INFINITY);
    if (waitMs < best.waitMs) best = { model, waitMs };
  }
  if (best.model === first) return undefined;
  const message = `model "${modelName(first)}" is at its rate limit, so "${modelName(best.model)}" is asked.`;
  execution.outbox.add({ type: "warning", code: "model_busy", message });
  return best.model;
}

/** The account that a call counts against, and its line. A key is fetched for this only where there is a limit to keep. */
async function lineOf(
  { worker: { lines }, execution: { tags, signal } }: StepContext,
  model: Model,
): Promise<{ account?: ModelAccount; line?: Line }> {
  const salt = "concurrency";
  if (model.currentAccount && model.concurrency === undefined && !lines.hasBeenRefused(model)) return {};
  const account = model.currentAccount ? await model.currentAccount(salt, { tags, signal }) : model.account?.(salt);
  return { account, line: lines.of(model, account) };
}

function refuseRequest(memory: StepMemory): void {
  refuseNewWork(memory);
  if (!memory.overBudget) return;
  const message = "the run's token budget is spent, so no new call was made.";
  throw new AttemptFailure("budget_exceeded", message, { billed: false });
}
