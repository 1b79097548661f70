import { stageOfPath } from "../reuse.js";
import type { SettledUndo } from "../undo.js";
import type { FactContext, RunState } from "./run-state.js";
import type { Emitters } from "./stage-lifecycle.js";

/** An undo is a step of a stage that has ended. It is the stage's own, or that of a stage in one of its children. */
export function applyUndoReport({ run, stage, step, report, emit }: FactContext, emitter: Emitters): void {
  for (const fact of report.facts) {
    if (fact.type === "failed") step.failures++;
    else if (fact.type === "warning") emit({ kind: "stage:warning", code: fact.code, message: fact.message });
    else if (fact.type === "undo") {
      run.undoing.delete(report.step);
      noteUndo(run, fact);
      emitter(stage, fact.path)({ kind: "stage:undo", outcome: fact.outcome, ...fact.error });
    }
  }
}

export function noteUndo(run: RunState, { work, path, outcome }: SettledUndo): void {
  if (outcome === "undone") run.undone.add(work);
  const report = run.stages.get(stageOfPath(path))?.report;
  if (report && report.undo !== "failed") report.undo = outcome;
}
