import type { CancellationScope } from "@temporalio/workflow";
import type { LlmPlan } from "../../src/protocol/plan.js";
import type { StepInput } from "../../src/protocol/steps.js";
import type { Inbox } from "../engine/inbox.js";
import type { Sized, WorkflowRun } from "../engine/run.js";

/** What the tool calls of one stage share. */
export interface ToolLoop {
  run: WorkflowRun;
  inbox: Inbox;
  plan: LlmPlan;
  input: Sized<StepInput>;
  stageScope: CancellationScope;
}

/** The calls of one round. */
export interface CallRound {
  /** How many of them are sub-agents, which share what is left of the budget. */
  subAgents: number;
  /** Set once one of them has ended the stage. */
  hasFailed: boolean;
}
