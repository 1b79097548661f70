import type { EndedFact } from "../facts.js";
import { type Edge, outputEdges, stagesOf } from "../plan.js";
import { dropRequest } from "./apply-model-fact.js";
import { standingOf } from "./edges.js";
import { forReport } from "./reasoning-and-citations.js";
import { type Emit, isFormat1, type RunState, type StageState, type StepState } from "./run-state.js";
import { callsOfRound } from "./tool-rounds.js";

/** `path` names a stage in one of the stage's children, if the event is of that. */
export type Emitters = (stage: StageState, path?: string) => Emit;

export function startStage(stage: StageState, emit: Emit): void {
  if (stage.report.status !== "pending") return;
  stage.report.status = "running";
  if (stage.plan.kind !== "llm") stage.report.attempts = 1;
  emit({ kind: "stage:start" });
}

/** Ends a stage, and skips every stage that cannot run without it if it did not complete. */
export function endStage(run: RunState, stage: StageState, fact: EndedFact, emitter: Emitters): void {
  if (stage.ended) return;
  const emit = emitter(stage);
  const { report } = stage;
  const { status, error, usage, reused } = fact;
  startStage(stage, emit);
  dropRequest(run, stage);
  stage.ended = fact;
  Object.assign(stage.basis, fact.basis);
  // A rerun needs only the keys of a map's items, but format 1 recorded none.
  if (!isFormat1(run)) stage.items = [];
  // What an earlier run reported is fitted to this run's share too.
  const { reasoning = "", citations = [], ...origin } = reused ?? {};
  if (reused) Object.assign(stage.call, { reasoning, citations });
  Object.assign(report, { status }, usage && { usage }, reused && { ...origin, reused: true }, forReport(run, stage));
  if ((status === "skipped" && !fact.halted) || reused) report.attempts = 0;

  if (reused) emit({ kind: "stage:reused" });
  for (const what of (status === "failed" || fact.halted) && !isFormat1(run) ? unfinishedCode(run, stage) : []) {
    report.outcomeUnknown = true;
    const message = `${what} had not ended when the stage did, so it is not known whether it took effect.`;
    emit({ kind: "stage:warning", code: "outcome_unknown", message });
  }
  if (error) {
    report.error = error;
    emit({ kind: "stage:error", code: error.code, message: error.message });
  }
  emit({ kind: "stage:end", status, ...(report.usage && { tokenUsage: report.usage }) });
  const dependants = status === "completed" ? [] : (run.dependants.get(stage.plan.id) ?? []);
  const isBlocked = (edge: Edge): boolean => standingOf(run, edge) === "blocked";
  for (const dependant of [...dependants, ...run.branching]) {
    if (!dependant.ended && Object.values(dependant.plan.needs).some(isBlocked)) {
      endStage(run, dependant, { type: "ended", status: "skipped" }, emitter);
    }
  }
  if (status !== "skipped" || isFormat1(run)) return;
  for (const id of Object.values(stage.plan.needs).flatMap(stagesOf)) {
    const need = run.stages.get(id);
    if (need && isUselessWait(run, need)) endStage(run, need, { type: "ended", status: "skipped" }, emitter);
  }
}

/** A wait can last for ever, so it ends once all that needs it has been skipped. */
function isUselessWait(run: RunState, { plan, ended }: StageState): boolean {
  if (ended || !run.plan || !["approval", "event", "sleep"].includes(plan.kind)) return false;
  const open = [...run.stages.values()].flatMap((stage) => (stage.ended ? [] : Object.values(stage.plan.needs)));
  return ![...open, ...outputEdges(run.plan)].flatMap(stagesOf).includes(plan.id);
}

/** Names the user's code that was handed to a worker, and has not been heard to end. */
function unfinishedCode(run: RunState, stage: StageState): string[] {
  const isUnfinished = (step: StepState | undefined): boolean =>
    step?.scheduled === true && !step.resting && !step.toolResult;
  if (stage.plan.kind === "task") return isUnfinished(run.steps.get(stage.plan.id)) ? ["The stage's code"] : [];
  return callsOfRound(run, stage, stage.call.rounds.length)
    .filter(({ state }) => isUnfinished(state))
    .map(({ call }) => `The call ${call.id} of tool "${call.name}", with idempotency key ${call.key},`);
}
