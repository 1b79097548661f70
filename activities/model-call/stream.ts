import { setTimeout as sleep } from "node:timers/promises";
import { type WorkflowHandle, WorkflowNotFoundError } from "@temporalio/client";
import type { LlmRequest, LlmResponse, Model } from "../../src/models/model.js";
import type { Fact } from "../../src/protocol/facts.js";
import type { OpenRequest } from "../../src/protocol/steps.js";
import { throughOutage } from "../../src/temporal/history-pages.js";
import { resetSuccessor } from "../../src/temporal/snapshot.js";
import type { Execution } from "../execution/execution.js";
import { callRun, RunUnreachable, runOf } from "../execution/outbox.js";
import { TextLane, type TextPacer } from "./text-batches.js";

/** How long a successor waits for an id that the execution before it may be about to save. */
const LATE_ID_MS = 3_000;

/** The request that an earlier execution left open. That one may be alive and merely slow, so its id is awaited. */
export async function openRequest(execution: Execution, models: readonly Model[]): Promise<OpenRequest | undefined> {
  for (let waited = 0; ; waited += 500) {
    const { open } = execution.memory;
    if (!open || open.responseId || !models[open.model]?.background || waited >= LATE_ID_MS) return open;
    await sleep(500, undefined, { signal: execution.signal });
    await execution.recall();
  }
}

export interface Call {
  model: Model;
  request: LlmRequest<unknown>;
  /** The fact that announces a new request, or the open one to attach to. */
  start: { requested: Fact } | { resume: OpenRequest };
}

/** Gets one response from a model, saving its id the moment there is one. */
export async function callModel(
  execution: Execution,
  pacer: TextPacer,
  { model, request, start }: Call,
): Promise<LlmResponse<unknown>> {
  const { outbox, signal } = execution;
  const resume = "resume" in start ? start.resume : undefined;
  let responseId = resume?.responseId;
  let saving: Promise<boolean> = Promise.resolve(true);
  // A run that cannot be signalled has closed, or will have given the step to another execution.
  const send = (fact: Fact): Promise<boolean> =>
    outbox.flush(fact).then(
      () => true,
      () => {
        execution.stop("replaced");
        return false;
      },
    );

  signal.throwIfAborted();
  if ("requested" in start) {
    // From here until an id is saved, leaving would mean paying again.
    execution.onShutdownWait(Number.POSITIVE_INFINITY);
    await outbox.flush(start.requested);
  } else void send({ type: "resumed" });

  const text = new TextLane(execution, pacer, resume?.offset ?? 0);
  try {
    const response = model.respond({
      ...request,
      signal,
      resumeResponseId: responseId,
      onTextDelta: (delta) => text.push(delta),
      onResponseCreated: (id) => void send({ type: "created", responseId: id }),
      onResumable: (id) => {
        responseId = id;
        saving = send({ type: "saved", responseId: id }).finally(() => execution.onShutdownWait(0));
      },
    });
    // A background model is waited for even after a stop, because it still has to deliver the id.
    return await (model.background ? response : execution.race(response));
  } catch (error) {
    const saved = await saving;
    if (responseId && execution.stopped === "replaced" && (!saved || (await runWasEnded(execution)))) {
      await model.background?.cancel(responseId);
    }
    throw error;
  } finally {
    text.close();
  }
}

/** Terminating a run, or its timing out, runs no workflow code, so nobody else will cancel its response. */
async function runWasEnded({ context }: Execution): Promise<boolean> {
  const ask = async (run: WorkflowHandle): Promise<boolean> => {
    const { status } = await run.describe();
    if (status.name !== "TERMINATED" && status.name !== "TIMED_OUT") return false;
    return (await resetSuccessor(context.client, runOf(context))) === undefined;
  };
  try {
    return await throughOutage(() => callRun(context, ask));
  } catch (cause) {
    if (cause instanceof WorkflowNotFoundError) return true;
    throw new RunUnreachable(`The run could not be described: ${cause}`, { cause });
  }
}
