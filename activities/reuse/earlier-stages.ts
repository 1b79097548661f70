import type { Basis, EndedFact } from "../../src/protocol/facts.js";
import type { RerunSource } from "../../src/protocol/identity.js";
import { isFormat1, type StageState } from "../../src/protocol/state/run-state.js";
import { stageOfStep } from "../../src/protocol/steps.js";
import { sameTags } from "../../src/protocol/tags.js";
import { NO_USAGE } from "../../src/protocol/usage.js";
import type { RunSnapshot } from "../../src/temporal/snapshot.js";
import type { StepContext } from "../worker-state.js";

/** The stage at hand, as an earlier run left it. */
export interface EarlierStage {
  source: RerunSource;
  run: RunSnapshot;
  stage: StageState;
  /** False across a restart, which keeps idempotency keys but no results. */
  reusable: boolean;
}

/** The same stage in each earlier run that did the same work, newest first. A history is read only when it is reached. */
export async function* earlierStages({ worker, execution }: StepContext): AsyncGenerator<EarlierStage> {
  const { args, context } = execution;
  let reusable = true;
  for (const source of args.sources ?? []) {
    reusable &&= !source.restart;
    if (source.madeUp) continue;
    const run = await worker.earlierRuns.read(context.client, source);
    // Planning has left out the runs with other tags, but only those that existed by then.
    if (run && !sameTags(run.start.options.tags, args.tags)) return;
    const stage = run?.state.stages.get(stageOfStep(args.step));
    if (run && stage) yield { source, run, stage, reusable };
  }
}

/** The earlier stages that completed from the same needs as this one has. */
export async function* completedFromSameNeeds(context: StepContext): AsyncGenerator<EarlierStage> {
  for await (const earlier of earlierStages(context)) {
    if (!earlier.reusable) return;
    const { ended } = earlier.stage;
    if (!earlier.source.beforeReset && ended?.status === "completed" && ended.digest === context.needsDigest)
      yield earlier;
  }
}

/** Whether this run, or an earlier one whose keys the stage keeps, has format 1. */
export async function wasBegunInFormat1(context: StepContext): Promise<boolean> {
  if ((context.execution.args.format ?? 1) === 1) return true;
  for await (const { run } of earlierStages(context)) if (isFormat1(run.state)) return true;
  return false;
}

/** What a model or a person answered, before the schema parsed it. */
export function rawAnswerOf({ basis, ended }: StageState): unknown {
  return "raw" in basis ? basis.raw : ended?.value;
}

/** Ends the stage with a result from an earlier run. It carries its basis on, so that a later rerun can judge it too. */
export function reusedEnding(
  { needsDigest }: StepContext,
  { report }: StageState,
  value: unknown,
  basis: Basis,
): EndedFact {
  const { responseId, model, reasoning, citations, truncated } = report;
  const usage = report.usage?.simulated ? { ...NO_USAGE, simulated: true } : undefined;
  return {
    type: "ended",
    status: "completed",
    value,
    digest: needsDigest,
    basis,
    usage,
    reused: { responseId, model, reasoning, citations, truncated },
  };
}
