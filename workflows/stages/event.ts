import type { EventPlan } from "../../src/protocol/plan.js";
import type { StageState } from "../../src/protocol/state/run-state.js";
import { StepFailure } from "../engine/failures.js";
import type { Inbox } from "../engine/inbox.js";
import type { WorkflowRun } from "../engine/run.js";
import { runStep } from "../engine/step.js";
import { judgeByStep } from "./approval.js";

/** One step begins the wait, and one more checks each event against the stage's schema. */
export async function runEventStage(run: WorkflowRun, inbox: Inbox, stage: StageState, plan: EventPlan): Promise<void> {
  const { id, timeoutMs } = plan;
  await runStep(run, { id, stage: plan, input: run.inputOf(plan), local: true, summary: "wait" });
  if (stage.ended) return;
  const hasCome = await inbox.wait({ step: id, approvalId: id, event: id, timeoutMs, judge: judgeByStep(run, plan) });
  if (!hasCome) throw new StepFailure({ code: "event_timeout", message: `no valid event came in ${timeoutMs} ms.` });
}
