import type { PipelineEvent } from "../events.js";

export interface OpenApproval {
  approvalId: string;
  stageId: string;
  question: unknown;
}

/** The approvals that wait for an answer, by id. */
export type OpenApprovals = Map<string, OpenApproval>;

/** Keeps `open` up to date with an event. The workflow, `status()` and the terminal all go by this. */
export function trackApprovals(open: OpenApprovals, event: PipelineEvent): void {
  if (event.kind === "stage:approval-requested") {
    const { approvalId, stageId, question } = event;
    open.set(approvalId, { approvalId, stageId, question });
  } else if (event.kind === "stage:approval-answered") {
    if (event.outcome !== "invalid") open.delete(event.approvalId);
  } else if (event.kind === "stage:end") {
    for (const { approvalId } of approvalsOf(open, event.stageId)) open.delete(approvalId);
  }
}

export function approvalsOf(open: OpenApprovals, stageId: string): OpenApproval[] {
  return [...open.values()].filter((approval) => approval.stageId === stageId);
}
