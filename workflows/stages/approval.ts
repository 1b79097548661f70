import type { ApprovalPlan, StagePlan } from "../../src/protocol/plan.js";
import { approvalsOf } from "../../src/protocol/state/approvals.js";
import { StepFailure } from "../engine/failures.js";
import type { Inbox, Question } from "../engine/inbox.js";
import type { WorkflowRun } from "../engine/run.js";
import { runStep } from "../engine/step.js";

/** One step words the question, and one more checks each answer against the stage's schema. */
export async function runApprovalStage(run: WorkflowRun, inbox: Inbox, plan: ApprovalPlan): Promise<void> {
  const { id, timeoutMs } = plan;
  await runStep(run, { id, stage: plan, input: run.inputOf(plan), local: true, summary: "question" });
  const [open] = approvalsOf(run.state.waiting, id);
  if (!open) return;
  const answered = await inbox.wait({
    step: id,
    approvalId: open.approvalId,
    timeoutMs,
    judge: judgeByStep(run, plan),
  });
  if (!answered) throw new StepFailure({ code: "approval_timeout", message: `nobody answered in ${timeoutMs} ms.` });
}

/** Has a step hold each value that a stage is offered against its schema. */
export function judgeByStep(run: WorkflowRun, stage: StagePlan): Question["judge"] {
  const common = { stage, input: run.inputOf(stage), local: true };
  let answers = 0;
  return async (value) => {
    const { facts } = await runStep(run, { ...common, id: `${stage.id}/answer-${++answers}`, answer: { value } });
    return facts.find((fact) => fact.type === "judged")?.message;
  };
}
