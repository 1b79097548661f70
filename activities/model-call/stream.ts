import { addAbortListener } from "node:events";
import { untilAborted } from "../../src/abort.js";
import { abandonResponse } from "../../src/models/abandon-response.js";
import type { LlmRequest, LlmResponse, Model } from "../../src/models/model.js";
import { ChunkListener } from "../../src/protocol/chunk-listener.js";
import type { Lengths } from "../../src/protocol/chunks.js";
import type { ModelFact } from "../../src/protocol/facts.js";
import type { ModelRef } from "../../src/protocol/identity.js";
import { UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import type { Turn } from "../rate-limits/turn.js";
import type { StepContext } from "../worker-state.js";
import type { CallJournal } from "./journal.js";
import type { EarlyAttachment } from "./take-over.js";
import { TextBatches } from "./text-batches.js";

/** How long a worker that is shutting down waits for an id. Orchestrators commonly kill at 30 s. */
const SHUTDOWN_ID_WAIT_MS = 25_000;
/** How often a replaced execution says that it still expects its id. It is well within `LATE_ID_MS`. */
const SIGN_OF_LIFE_SECONDS = 4;

export interface ModelCall {
  model: Model;
  /** The model that the response is billed to. */
  madeBy: ModelRef;
  request: LlmRequest<unknown>;
  /** The facts that announce a new request, or the saved response to attach to. */
  start: { facts: ModelFact[] } | { responseId: string; lengths: Lengths; early?: EarlyAttachment };
}

/** Gets one response from a model, saving its id the moment there is one. */
export async function streamResponse(
  { worker, execution }: StepContext,
  journal: CallJournal,
  { model, madeBy, request, start }: ModelCall,
  turn?: Turn,
): Promise<LlmResponse<unknown>> {
  execution.signal.throwIfAborted();
  if ("facts" in start) {
    // From here until an id is saved, leaving would mean paying again.
    execution.onShutdownWait(model.background ? SHUTDOWN_ID_WAIT_MS : Number.POSITIVE_INFINITY);
    if (!model.background) await journal.leaveLease();
    await journal.requested(start.facts);
    await turn?.ready();
    execution.signal.throwIfAborted();
  } else journal.resumed(start.responseId, madeBy);

  using stopping = whenToStop(execution, journal, model);
  const recorded = "facts" in start ? {} : start.lengths;
  const batches = new TextBatches(execution.args.liveMs, { journal, pacer: worker.pacer, recorded });
  const listener = new ChunkListener(journal.memory.reasoningRoom, (fact) => batches.push(fact));
  try {
    const early = "early" in start ? start.early : undefined;
    const responding = (early ?? model).respond({
      ...request,
      signal: stopping.modelSignal,
      resumeResponseId: journal.responseId,
      ...listener.callbacks,
      onRateLimits: (limits) => turn?.accepted(limits),
      onResponseCreated: (id) => journal.created(id),
      onResumable: (id) => {
        void journal.saved(id, madeBy).then(() => execution.onShutdownWait(0));
        stopping.check();
      },
    });
    const response = await untilAborted(stopping.leaveSignal, Promise.resolve(responding));
    turn?.answered();
    // A model of the user's own may have returned nothing at all, which is reported when its answer is judged.
    listener.complete(response ?? {});
    return response;
  } catch (error) {
    if ((await journal.isLastToKnowResponse()) && model.background)
      await abandonResponse(model.background, journal.responseId ?? "", request.tags);
    if (execution.stopped !== "shutdown" || journal.responseId !== undefined) throw error;
    const message = "its worker shut down before the provider had sent the response's id.";
    throw new AttemptFailure("interrupted", message, { retryable: true, usage: UNKNOWN_USAGE });
  } finally {
    batches.close();
    journal.ended();
  }
}

interface Stopping extends Disposable {
  /** Tells the model to stop. A background model then still delivers the id, if that comes soon. */
  modelSignal: AbortSignal;
  /** Ends the wait for the model. */
  leaveSignal: AbortSignal;
  /** Looks again at whether to stop. */
  check(): void;
}

/**
 * Passes an execution's stop on to its model, with one exception. An execution can be replaced while it is alive, as
 * when the event loop was blocked. If its id has not come yet it keeps the request open, and its successor waits.
 */
function whenToStop(execution: Execution, journal: CallJournal, model: Model): Stopping {
  const [forModel, forWait] = [new AbortController(), new AbortController()];
  const patienceEndsAt = Date.now() + execution.policy.timing.startToClose;
  let timer: NodeJS.Timeout | undefined;
  let seconds = 0;

  function check(): void {
    const { stopped, signal, isShuttingDown } = execution;
    clearTimeout(timer);
    if (!stopped) return;
    const lacksId = model.background !== undefined && journal.responseId === undefined;
    if (lacksId && stopped === "replaced" && !isShuttingDown && !journal.writeError && Date.now() < patienceEndsAt) {
      if (seconds++ % SIGN_OF_LIFE_SECONDS === 0) journal.awaitingId();
      timer = setTimeout(check, 1_000);
      return;
    }
    forModel.abort(signal.reason);
    if (!model.background || (lacksId && stopped === "shutdown")) forWait.abort(signal.reason);
  }

  const listener = addAbortListener(execution.signal, check);
  return {
    modelSignal: forModel.signal,
    leaveSignal: forWait.signal,
    check,
    [Symbol.dispose]() {
      clearTimeout(timer);
      listener[Symbol.dispose]();
    },
  };
}
