import type { StageContext, TaskDefinition, UndoContext } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import type { StepArgs } from "../../src/protocol/steps.js";
import { clip, messageOf } from "../../src/protocol/text.js";
import { digestOf } from "../execution/digest.js";
import type { TakeSignal } from "../execution/own-code.js";
import { asJson } from "../execution/values.js";
import { completedFromSameNeeds, reusedEnding, wasBegunInFormat1 } from "../reuse/earlier-stages.js";
import { hasSameKey, standsInCompletedRun } from "../reuse/undone-work.js";
import type { StepContext } from "../worker-state.js";

/** Runs a stage of the user's code, unless an earlier run has its result. */
export async function runTask(context: StepContext, stage: TaskDefinition, takeSignal: TakeSignal): Promise<Fact[]> {
  const { execution, input, needsDigest } = context;
  const source = stage.source && digestOf(stage.source);
  const failedNeeds = digestOf(
    Object.entries(input.reports).flatMap(([name, { error }]) => (error ? [name, error.code] : [])),
  );
  const undoable = (stage.undo && !(await standsInCompletedRun(context))) || undefined;
  for await (const found of completedFromSameNeeds(context)) {
    const { source: from, run, stage: earlier } = found;
    const { plan, basis, ended } = earlier;
    const sameVersion = !from.otherVersion && run.state.plan?.version === execution.args.version;
    const sameCode = plan.kind === "task" && (sameVersion || (source !== undefined && basis.source === source));
    if (!sameCode || (basis.failedNeeds ?? failedNeeds) !== failedNeeds || !hasSameKey(context, found)) continue;
    // What had an undo and was still not undoable, such as a test's stand-in, stays so.
    const mayBeUndone = plan.hasUndo ? ended?.undoable : true;
    return [{ ...reusedEnding(context, earlier, ended?.value, basis), undoable: mayBeUndone && undoable }];
  }

  const given: StageContext = Object.assign(contextOfCode(context, execution.stageIdentity, takeSignal), {
    reports: input.reports,
    begunInFormat1: await wasBegunInFormat1(context),
  });
  const value = asJson(await stage.run(input.needs, given), "output");
  return [{ type: "ended", status: "completed", value, digest: needsDigest, basis: { source, failedNeeds }, undoable }];
}

export async function runUndo(
  context: StepContext,
  stage: TaskDefinition,
  { work, path }: NonNullable<StepArgs["undo"]>,
  takeSignal: TakeSignal,
): Promise<Fact[]> {
  const { execution, input } = context;
  await stage.undo?.(input.last, input.needs, contextOfCode(context, [execution.stageIdentity, "undo"], takeSignal));
  return [{ type: "undo", work, path, outcome: "undone" }];
}

function contextOfCode({ execution }: StepContext, identity: unknown, takeSignal: TakeSignal): UndoContext {
  return {
    get signal() {
      return takeSignal();
    },
    // An effect of made-up values must not pass for the real one.
    idempotencyKey: digestOf(execution.args.madeUp ? [identity, "simulated"] : identity),
    attempt: execution.memory.attempt,
    tags: execution.tags,
    warn(code, message) {
      execution.outbox.add({
        type: "warning",
        code: clip(messageOf(code), 200),
        message: clip(messageOf(message), 2_000),
      });
    },
  };
}
