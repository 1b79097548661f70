// What the tests of this folder do again and again: define a small pipeline, wait for a question, reset a run.
import { randomUUID } from "node:crypto";
import { input, pipeline, StageError } from "restage";
import type { Run } from "restage/client";
import { z } from "zod";
import type { Rig } from "../support/rig.js";
import { until } from "../support/watch.js";

export const any = input(z.any());

export const define = (id, output, version = "1") => pipeline(id, { version, input: any, output });

/** An error that fails its stage at once. */
export const declined = () => new StageError("The bank said no.", { code: "declined" });

/** A reply in which the model calls one tool, once for each set of arguments. */
export const calls = (name: string, ...each: object[]) => ({
  toolCalls: each.map((args) => ({ name, arguments: args })),
});

/** Waits for an open approval, other than the one whose id is `except`. */
export async function openApproval(run: Run, except?: string) {
  let found: Awaited<ReturnType<Run["status"]>>["waiting"][number] | undefined;
  await until(async () => {
    const { state, waiting } = await run.status();
    if (state !== "running") throw new Error(`The run is ${state}, and did not ask.`);
    found = waiting.find(({ approvalId }) => approvalId !== except);
    return found;
  });
  return found;
}

/** Resets a run to its first workflow task, and gives the run that takes its place. */
export async function resetToStart(rig: Rig, id: string) {
  const first = (await rig.history(id)).find((event) => event.workflowTaskCompletedEventAttributes);
  await rig.client.temporal.workflowService.resetWorkflowExecution({
    namespace: "default",
    workflowExecution: { workflowId: id },
    workflowTaskFinishEventId: first?.eventId,
    reason: "test",
    requestId: randomUUID(),
  });
  return rig.client.get(id);
}

/** Waits until the run has saved the id of a stage's response. */
export const responseSaved = (run: Run, stage: string) =>
  until(async () => (await run.status()).stages[stage]?.responseId);
