import { outputEdges, requiredStages } from "../plan.js";
import { type StepMemory, stageOfStep } from "../steps.js";
import { type RunState, type StageState, stepState } from "./run-state.js";

/** Temporal allows a run 10,000 signals and 51,200 events, and a signal brings up to four events. */
const MAX_TEXT_BATCHES = 5_000;

function requiredForOutput(run: RunState): string[] {
  return run.plan ? requiredStages(outputEdges(run.plan)) : [];
}

/** Whether a stage that the output requires has failed or been skipped. */
export function outputIsLost(run: RunState): boolean {
  return requiredForOutput(run).some((id) => {
    const status = run.stages.get(id)?.ended?.status;
    return status === "failed" || status === "skipped";
  });
}

/** The stages that have not started and whose needs have all ended. None once the output is lost. */
export function readyStages(run: RunState): StageState[] {
  if (run.cancelling || outputIsLost(run)) return [];
  return [...run.stages.values()].filter(
    ({ report, plan }) =>
      report.status === "pending" &&
      Object.values(plan.needs).every(({ stage }) => stage === undefined || run.stages.get(stage)?.ended),
  );
}

/** The earliest failed stage that the output requires, directly or not. Without one the run has not failed. */
export function culprit(run: RunState): StageState | undefined {
  const required = new Set(requiredForOutput(run));
  let found: StageState | undefined;
  for (const stage of [...run.stages.values()].reverse()) {
    if (!required.has(stage.plan.id)) continue;
    if (stage.report.status === "failed") found = stage;
    for (const need of requiredStages(Object.values(stage.plan.needs))) required.add(need);
  }
  return found;
}

export function stepMemory(run: RunState, step: string): StepMemory {
  const { failures, billed, toolCall } = stepState(run, step);
  const stage = run.stages.get(stageOfStep(step));
  if (stage?.plan.kind !== "llm" || toolCall) {
    return { failures, billed, fallbacks: 0, attempt: failures + 1, textBatches: 0 };
  }
  const { fallbacks, feedback, promptDigest, open, inAttempt } = stage.call;
  // One share is kept back for retries and later rounds.
  const shares = 1 + [...run.stages.values()].filter(({ plan, ended }) => plan.kind === "llm" && !ended).length;
  return {
    failures,
    billed,
    fallbacks,
    attempt: stage.report.attempts + (inAttempt ? 0 : 1),
    feedback,
    promptDigest,
    open: open && {
      model: open.model,
      digest: open.digest,
      runId: open.runId,
      responseId: open.responseId,
      offset: open.offset,
    },
    textBatches: Math.max(0, Math.floor((MAX_TEXT_BATCHES - run.textBatches) / shares)),
  };
}
