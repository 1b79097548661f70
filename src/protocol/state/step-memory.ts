import { MAX_SIGNALS_FOR_TEXT } from "../limits.js";
import { type CallMemory, type StepMemory, stageOfStep } from "../steps.js";
import { approvalsOf } from "./approvals.js";
import { reasoningRoom } from "./reasoning-and-citations.js";
import { type RunState, type StageState, stepState } from "./run-state.js";
import { currentRound } from "./tool-rounds.js";

/** What an execution of a step is told of the ones before it. */
export function stepMemory(run: RunState, step: string): StepMemory {
  const { failures, billed, toolCall } = stepState(run, step);
  const stage = run.stages.get(stageOfStep(step));
  if (stage?.plan.kind === "llm" && !toolCall) {
    const attempt = stage.report.attempts + (stage.call.inAttempt ? 0 : 1);
    return { failures, billed, attempt, call: callMemory(run, stage) };
  }
  const [open] = stage?.plan.kind === "approval" ? approvalsOf(run.waiting, stage.plan.id) : [];
  return { failures, billed, attempt: failures + 1, approvalId: open?.approvalId };
}

function callMemory(run: RunState, stage: StageState): CallMemory {
  const { phase, givenUp, feedback, promptDigest, conversation } = stage.call;
  // Each model stage that has not ended gets a share of the batches, and one is kept back for retries and later rounds.
  const shares = 1 + [...run.stages.values()].filter(({ plan, ended }) => plan.kind === "llm" && !ended).length;
  return {
    phase,
    round: currentRound(stage),
    givenUp,
    feedback,
    promptDigest,
    conversationDigest: conversation && stage.basis.opening?.digest,
    offer: currentRound(stage) === 1 ? conversation?.offer : undefined,
    textBatches: Math.max(0, Math.floor((MAX_SIGNALS_FOR_TEXT - run.signals) / shares)),
    reasoningRoom: reasoningRoom(run, stage),
  };
}
