// How a run ends once its stages have: with its result, or with its undos and then its failure.
import { ApplicationFailure, CancelledFailure } from "@temporalio/workflow";
import { jsonBytes } from "../../src/protocol/json.js";
import { tooLargeMessage } from "../../src/protocol/limits.js";
import { describeFailure, type Failure, type RunFailure, type RunResult } from "../../src/protocol/result.js";
import { stageOfPath } from "../../src/protocol/reuse.js";
import { reportsWithin } from "../../src/protocol/state/reasoning-and-citations.js";
import { type StageState, summarise } from "../../src/protocol/state/run-state.js";
import { culprit } from "../../src/protocol/state/schedule.js";
import { wellFormed } from "../../src/protocol/text.js";
import type { SettledUndo, Undo } from "../../src/protocol/undo.js";
import { HALT_FAILURE } from "./halt.js";
import { handOver } from "./handed-undos.js";
import type { Sized, WorkflowRun } from "./run.js";
import { describeFailedUndos, undoAll, undosOf } from "./undo.js";

interface Verdict {
  failure: Failure & { stage?: string };
  attempts?: number;
  cause?: Error;
  isStageError?: boolean;
}

export async function conclude(run: WorkflowRun, output: Sized<unknown>): Promise<RunResult> {
  const undos = undosOf(run);
  const verdict = run.state.cancelling ? "cancelled" : (failureOf(run) ?? oversizeOf(run, output, undos));
  if (!verdict) {
    // An optional map or loop that failed is taken back, as an optional child that failed has taken itself back.
    const stands = ({ path }: Undo): boolean => run.state.stages.get(stageOfPath(path))?.ended?.status === "completed";
    const settled = await undoAll(
      run,
      undos.filter((undo) => !stands(undo)),
    );
    await tellParent(run, [...undos.filter(stands), ...settled]);
    run.apply({ type: "closed", completed: true });
    return { output: output.value, ...summaryWithin(run, run.payloadLimit - output.bytes) };
  }
  const settled = await undoAll(run, undos);
  await tellParent(run, settled);
  if (verdict !== "cancelled") throw fail(run, verdict, settled);
  run.apply({ type: "closed", completed: false });
  throw new CancelledFailure("The run was cancelled.");
}

function failureOf(run: WorkflowRun): Verdict | undefined {
  const failed = culprit(run.state);
  if (failed?.ended?.error) {
    const { error } = failed.ended;
    const failure = { ...error, stage: error.stage ?? failed.plan.id };
    const attempts = error.stage ? 0 : failed.report.attempts;
    return { failure, attempts, cause: run.causes.get(failed.plan.id), isStageError: failed.threwStageError };
  }
  // An output that lacks what a halt left out is no result.
  const isLeftOut = ({ ended }: StageState): boolean => !ended || ended.halted === true;
  return run.haltedByParent && [...run.state.stages.values()].some(isLeftOut) ? { failure: HALT_FAILURE } : undefined;
}

/** A child must also be able to hand each undo to its parent. */
function oversizeOf(run: WorkflowRun, output: Sized<unknown>, undos: Undo[]): Verdict | undefined {
  const handed = run.options.place ? undos : [];
  const sizes = [
    { what: "its output", bytes: output.bytes + jsonBytes(summaryWithin(run, 0)) },
    ...handed.map((undo) => ({ what: `what the undo of "${undo.path}" needs`, bytes: jsonBytes(undo) })),
  ];
  const over = sizes.find(({ bytes }) => bytes > run.payloadLimit);
  return (
    over && {
      failure: { code: "payload_too_large", message: tooLargeMessage(over.what, over.bytes, run.payloadLimit) },
    }
  );
}

/** A child's result is stored in its parent's history, which has no use for reasoning and citations. */
function summaryWithin(run: WorkflowRun, room: number): Omit<RunResult, "output"> {
  const summary = summarise(run.state);
  return { ...summary, stages: reportsWithin(summary.stages, run.options.child ? 0 : room) };
}

async function tellParent(run: WorkflowRun, undos: Undo[]): Promise<void> {
  const label = run.options.place?.address.labels.at(-1);
  if (label === undefined) return;
  await handOver(
    run.gate,
    undos.map((undo) => ({ ...undo, path: `${label}/${undo.path}` })),
  );
}

export function fail(
  run: WorkflowRun,
  { failure, attempts, cause, isStageError }: Verdict,
  undos: SettledUndo[] = [],
): ApplicationFailure {
  run.apply({ type: "closed", completed: false });
  const details: RunFailure = { ...failure, ...summaryWithin(run, run.payloadLimit / 2) };
  if (isStageError && run.options.place?.call) details.isStageError = true;
  return ApplicationFailure.create({
    message: wellFormed(describeFailure(failure, attempts) + describeFailedUndos(undos)),
    type: wellFormed(failure.code),
    nonRetryable: true,
    details: [details],
    cause,
  });
}
