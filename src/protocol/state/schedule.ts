import { outputEdges } from "../plan.js";
import { countingStages, standingOf } from "./edges.js";
import type { RunState, StageState } from "./run-state.js";

/** Whether a stage that the output requires has failed or been skipped. */
export function outputIsLost(run: RunState): boolean {
  return run.plan !== undefined && outputEdges(run.plan).some((edge) => standingOf(run, edge) === "blocked");
}

/** The stages that have not started and whose needs have all ended. None once the output is lost. */
export function readyStages(run: RunState): StageState[] {
  if (run.cancelling || outputIsLost(run)) return [];
  return [...run.stages.values()].filter(
    ({ report, plan }) =>
      report.status === "pending" && Object.values(plan.needs).every((edge) => standingOf(run, edge) === "ready"),
  );
}

/** The earliest failed stage that the output requires, directly or not. Without one the run has not failed. */
export function culprit(run: RunState): StageState | undefined {
  const required = new Set(countingStages(run.plan ? outputEdges(run.plan) : []));
  let found: StageState | undefined;
  for (const stage of [...run.stages.values()].reverse()) {
    if (!required.has(stage.plan.id)) continue;
    if (stage.report.status === "failed") found = stage;
    for (const need of countingStages(Object.values(stage.plan.needs))) required.add(need);
  }
  return found;
}
