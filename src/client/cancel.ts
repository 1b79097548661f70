import { setTimeout as sleep } from "node:timers/promises";
import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import type { RunRef } from "../temporal/history-pages.js";
import { readSnapshot, resetSuccessor, workflowTaskFailure } from "../temporal/snapshot.js";
import { isMissingPayload } from "../temporal/storage-errors.js";
import type { RunLink } from "./run-link.js";

/** How long workers are given to show whether they can read a run that this client cannot. */
const EVIDENCE_MS = 15_000;

export async function cancelRun(link: RunLink): Promise<void> {
  if (await link.withdraw()) return;
  const { temporal } = link.backend;
  const { workflowId } = link;
  const { runId: own, status } = await link.describe();
  const successor =
    status.name === "TERMINATED" ? await resetSuccessor(temporal, { workflowId, runId: own }) : undefined;
  if (status.name !== "RUNNING" && !successor) return;
  const ref = { workflowId, runId: successor ?? own };
  try {
    await temporal.workflow.getHandle(workflowId, ref.runId).cancel();
    await terminateIfUnreadable(temporal, ref);
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  }
}

/**
 * A cancel is carried out by the run's workflow, which no worker can load once one of its payloads is gone. This
 * client may only lack the folder, so the run is terminated when a worker, too, has failed to read it.
 */
async function terminateIfUnreadable(client: Client, ref: RunRef): Promise<void> {
  // The cancel has been asked for, whatever else keeps this client from reading the run.
  const snapshot = await readSnapshot(client, ref).catch(() => undefined);
  const inputIsGone = await snapshot?.start.input().then(() => false, isMissingPayload);
  if (!snapshot?.incomplete && !inputIsGone) return;
  const handle = client.workflow.getHandle(ref.workflowId, ref.runId);
  for (const endsAt = Date.now() + EVIDENCE_MS; Date.now() < endsAt; await sleep(250)) {
    const { status, raw } = await handle.describe();
    if (status.name !== "RUNNING") return;
    const failure = (raw.pendingWorkflowTask?.attempt ?? 1) > 1 && (await workflowTaskFailure(client, ref));
    if (failure) return void (await handle.terminate(`It was cancelled, and no worker could load it: ${failure}`));
  }
}
