// What has become of a need, or of a part of the output.
import { type Edge, stagesOf } from "../plan.js";
import type { RunState } from "./run-state.js";

/** `blocked`: what has this need cannot run. `ready`: it can, with the value or without. */
export type EdgeStanding = "pending" | "ready" | "blocked";

/** The stages whose failure passes along these edges. */
export function countingStages(edges: Edge[]): string[] {
  return edges.filter(({ optional, failsOnError }) => !optional || failsOnError).flatMap(stagesOf);
}

/** Whether it matters to an edge why a stage was skipped: for a `when`, or for a failure before it. */
export function isBranch({ or, optional, failsOnError }: Edge): boolean {
  return optional ? failsOnError === true : or !== undefined;
}

/** The stage that gives an edge its value, or else the first. For the run's input it is `undefined`. */
export function sourceOf(run: RunState, edge: Edge): string | undefined {
  return edge.or?.length ? (stagesOf(edge).find((id) => hasCompleted(run, id)) ?? edge.stage) : edge.stage;
}

export function standingOf(run: RunState, edge: Edge): EdgeStanding {
  const ids = stagesOf(edge);
  const behind = isBranch(edge) ? lookBehindSkips(run, ids) : "ready";
  if (behind !== "ready") return behind;
  if (ids.some((id) => !run.stages.get(id)?.ended)) return "pending";
  return edge.optional || ids.length === 0 || ids.some((id) => hasCompleted(run, id)) ? "ready" : "blocked";
}

function hasCompleted(run: RunState, id: string): boolean {
  return run.stages.get(id)?.ended?.status === "completed";
}

/**
 * Looks for a failure among some stages and, behind each that was skipped, among its needs. It waits for those needs
 * too, so that the verdict does not depend on which of them ends first.
 */
function lookBehindSkips(run: RunState, ids: string[]): EdgeStanding {
  const reached = new Set(ids);
  let standing: EdgeStanding = "ready";
  for (const id of reached) {
    const { ended, plan } = run.stages.get(id) ?? {};
    if (!ended || !plan) standing = "pending";
    else if (ended.status === "failed" || ended.halted) return "blocked";
    else if (ended.status === "skipped")
      for (const need of countingStages(Object.values(plan.needs))) reached.add(need);
  }
  return standing;
}
