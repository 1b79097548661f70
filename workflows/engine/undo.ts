// When a run fails or is cancelled, it undoes its finished stages, and those of its children that completed. A child
// that did not complete has undone its own.
import { CancellationScope } from "@temporalio/workflow";
import { stageIdentity } from "../../src/protocol/identity.js";
import { indexOfPath, stageOfPath } from "../../src/protocol/reuse.js";
import type { StageState } from "../../src/protocol/state/run-state.js";
import { undoStep } from "../../src/protocol/steps.js";
import { type OpenUndo, type SettledUndo, type Undo, workOf } from "../../src/protocol/undo.js";
import { toStepFailure } from "./failures.js";
import type { WorkflowRun } from "./run.js";
import { runUndoStep } from "./step.js";

/** How many of a map's items are undone at once. */
const ITEMS_AT_ONCE = 25;
const FAILURES_NAMED = 3;

/** All that the run knows of, with each stage after the stages that it needs. */
export function undosOf(run: WorkflowRun): Undo[] {
  const handed = Map.groupBy(run.handedUndos.list, ({ path }) => stageOfPath(path));
  return [...run.state.stages.values()].flatMap((stage) => ownUndo(run, stage) ?? handed.get(stage.plan.id) ?? []);
}

function ownUndo(run: WorkflowRun, { plan, ended }: StageState): OpenUndo | undefined {
  if (!ended?.undoable) return undefined;
  const { id, timing } = plan;
  const identity = stageIdentity(run.lineage, id);
  return {
    work: workOf(identity),
    path: id,
    pipeline: run.state.pipeline,
    version: run.state.plan?.version ?? "",
    stage: id,
    identity,
    timing,
    madeUp: run.isMadeUp(plan) || undefined,
    result: ended.value,
    needs: run.gather(plan.needs).value,
  };
}

/** Runs each undo that is open, dependents first. One that fails for good does not stop the others. */
export function undoAll(run: WorkflowRun, undos: Undo[]): Promise<SettledUndo[]> {
  const settled: SettledUndo[] = [];
  let steps = 0;
  return CancellationScope.nonCancellable(async () => {
    for (const [id, ofStage] of Map.groupBy(undos.toReversed(), ({ path }) => stageOfPath(path))) {
      const { plan } = run.state.stages.get(id) ?? {};
      const isMap = plan?.kind === "child" && plan.map !== undefined;
      const items = Map.groupBy(ofStage, ({ path }) => (isMap ? indexOfPath(path) : 0)).values();
      const runner = async (): Promise<void> => {
        for (const item of items) {
          for (const undo of item) settled.push(undo.outcome ? undo : await settle(run, undoStep(id, ++steps), undo));
        }
      };
      await Promise.all(Array.from({ length: ITEMS_AT_ONCE }, runner));
    }
    return settled;
  });
}

async function settle(run: WorkflowRun, step: string, undo: OpenUndo): Promise<SettledUndo> {
  const { work, path } = undo;
  try {
    await runUndoStep(run, step, undo);
    return { work, path, outcome: "undone" };
  } catch (thrown) {
    const { failure, facts } = toStepFailure(thrown);
    const failed: SettledUndo = {
      work,
      path,
      outcome: "failed",
      error: { code: failure.code, message: failure.message },
    };
    await run.record(step, [...facts, { type: "undo", ...failed }]);
    return failed;
  }
}

/** What a run's error adds about the undos that failed. It is empty if none did. */
export function describeFailedUndos(undos: SettledUndo[]): string {
  const failed = undos.filter(({ outcome }) => outcome === "failed");
  const named = failed
    .slice(0, FAILURES_NAMED)
    .map(({ path, error }) => `\nThe undo of "${path}" failed: ${error?.message}`);
  return named.join("") + (failed.length > FAILURES_NAMED ? `\nSo did ${failed.length - FAILURES_NAMED} more.` : "");
}
