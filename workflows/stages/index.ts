import type { StageState } from "../../src/protocol/state/run-state.js";
import type { Inbox } from "../engine/inbox.js";
import type { WorkflowRun } from "../engine/run.js";
import { runStep } from "../engine/step.js";
import { runApprovalStage } from "./approval.js";
import { runChildStage } from "./child.js";
import { runEventStage } from "./event.js";
import { runLlmStage } from "./llm.js";
import { runLoopStage } from "./loop.js";
import { runSleepStage } from "./sleep.js";

/** Takes a stage to its end. It rejects if the stage fails, and the caller records that. */
export function dispatchStage(run: WorkflowRun, inbox: Inbox, stage: StageState): Promise<unknown> {
  const { plan } = stage;
  switch (plan.kind) {
    case "task":
      return runStep(run, { id: plan.id, stage: plan, local: plan.local, input: run.inputOf(plan) });
    case "llm":
      return runLlmStage(run, inbox, stage, plan);
    case "child":
      return plan.loop ? runLoopStage(run, stage, plan) : runChildStage(run, stage, plan);
    case "event":
      return runEventStage(run, inbox, stage, plan);
    case "sleep":
      return runSleepStage(run, plan);
    case "approval":
      return runApprovalStage(run, inbox, plan);
    default:
      // A plain error fails the workflow task and not the run, which then waits for a worker that knows the kind.
      throw new Error(`This Restage does not know the kind of stage ${JSON.stringify(plan satisfies never)}. Upgrade.`);
  }
}
