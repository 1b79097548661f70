import { setTimeout as sleep } from "node:timers/promises";
import { WorkflowNotFoundError, WorkflowUpdateFailedError } from "@temporalio/client";
import { descendantId } from "../protocol/identity.js";
import { findNonJson } from "../protocol/json.js";
import { FORMAT } from "../protocol/plan.js";
import { StageError } from "../protocol/stage-error.js";
import { wellFormed } from "../protocol/text.js";
import { SIGNAL } from "../protocol/wire.js";
import { abortable } from "../temporal/retries.js";
import { readPlan, readStart } from "../temporal/snapshot.js";
import { toStageError } from "./run-error.js";
import type { RunLink } from "./run-link.js";

/** How long any worker may take to receive an answer, and then one with the run's version to check it. */
const DELIVERY_MS = 30_000;
const VERDICT_MS = 10_000;

/** Sends an answer to the run that asked, which a prefix such as `each[3]/` names, and waits for its verdict. */
export async function sendAnswer(link: RunLink, approvalId: string, value: unknown): Promise<void> {
  const { temporal } = link.backend;
  const problem = findNonJson(value, "answer");
  if (problem) throw new StageError(`${problem}, and an answer must be plain JSON.`, { code: "invalid_answer" });
  const root = await link.pin();
  const { scope, taskQueue } = await readStart(temporal, root);
  const missing = await link.backend.missingWorker(taskQueue);
  if (missing) throw new Error(`The answer was not sent, as it takes a worker to check it. ${missing}`);

  const labels = wellFormed(approvalId).split("/");
  const name = labels.pop();
  const format = labels.length > 0 ? (await readPlan(temporal, root))?.format : undefined;
  const workflowId = labels.length > 0 ? descendantId(scope, labels, format ?? FORMAT) : link.workflowId;
  const { signal, release } = link.backend.wait(undefined);
  try {
    const update = await temporal.withDeadline(Date.now() + DELIVERY_MS, () =>
      temporal.workflow
        .getHandle(workflowId)
        .startUpdate(SIGNAL.answer, { args: [name, value], waitForStage: "ACCEPTED" }),
    );
    const verdict = abortable(temporal, signal, () => update.result()).then(() => true);
    if (await Promise.race([verdict, sleep(VERDICT_MS, false, { signal })])) return;
  } catch (error) {
    if (error instanceof WorkflowUpdateFailedError) throw toStageError(error.cause, link.workflowId);
    if (error instanceof WorkflowNotFoundError) {
      const message = `"${approvalId}" is not waiting for an answer: its run is not open.`;
      throw new StageError(message, { code: "not_waiting" });
    }
    throw new Error(`No worker confirmed the answer to "${approvalId}". See whether it still waits.`, { cause: error });
  } finally {
    release();
  }
  const plan = await readPlan(temporal, { workflowId });
  const message = `The answer to "${approvalId}" is kept, but has not been checked: that takes a worker that serves "${plan?.pipeline}" version ${plan?.version}.`;
  throw new StageError(message, { code: "unconfirmed" });
}
