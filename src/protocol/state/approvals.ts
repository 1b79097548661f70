import type { PipelineEvent } from "../events.js";

/** A question to a person or, with `event`, a wait for an outside event. */
export interface OpenApproval {
  /** What `run.answer` takes or, for an event, the name that `run.send` takes. */
  approvalId: string;
  stageId: string;
  question: unknown;
  event?: boolean;
}

/** What waits for an answer or an event, by id. */
export type OpenApprovals = Map<string, OpenApproval>;

/** Keeps `open` up to date with an event. The workflow, `status()` and the terminal all go by this. */
export function trackApprovals(open: OpenApprovals, event: PipelineEvent): void {
  if (event.kind === "stage:approval-requested") {
    const { approvalId, stageId, question } = event;
    open.set(approvalId, { approvalId, stageId, question });
  } else if (event.kind === "stage:event-awaited") {
    const { stageId } = event;
    open.set(stageId, { approvalId: stageId, stageId, question: null, event: true });
  } else if (event.kind === "stage:approval-answered") {
    if (event.outcome !== "invalid") open.delete(event.approvalId);
  } else if (event.kind === "stage:end") {
    for (const { approvalId } of approvalsOf(open, event.stageId)) open.delete(approvalId);
  }
}

export function approvalsOf(open: OpenApprovals, stageId: string): OpenApproval[] {
  return [...open.values()].filter((approval) => approval.stageId === stageId);
}
