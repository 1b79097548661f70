import { outputEdges, requiredStages } from "../plan.js";
import type { RunState, StageState } from "./run-state.js";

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
