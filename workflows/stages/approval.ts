import type { ApprovalPlan } from "../../src/protocol/plan.js";
import { approvalsOf } from "../../src/protocol/state/approvals.js";
import { StepFailure } from "../engine/failures.js";
import type { Inbox } from "../engine/inbox.js";
import type { WorkflowRun } from "../engine/run.js";
import { runStep } from "../engine/step.js";

/** One step words the question, and one more checks each answer against the stage's schema. */
export async function runApprovalStage(run: WorkflowRun, inbox: Inbox, plan: ApprovalPlan): Promise<void> {
  const { id, timeoutMs } = plan;
  const common = { stage: plan, input: run.inputOf(plan), local: true };
  await runStep(run, { ...common, id, summary: "question" });
  const [open] = approvalsOf(run.state.waiting, id);
  if (!open) return;

  let answers = 0;
  const answered = await inbox.wait({
    step: id,
    approvalId: open.approvalId,
    timeoutMs,
    async judge(value) {
      const { facts } = await runStep(run, { ...common, id: `${id}/answer-${++answers}`, answer: { value } });
      return facts.find((fact) => fact.type === "judged")?.message;
    },
  });
  if (!answered) throw new StepFailure({ code: "approval_timeout", message: `nobody answered in ${timeoutMs} ms.` });
}
