import type { MustBeJson, Returned } from "../protocol/json.js";
import { checkFunction } from "./checks.js";
import type { Awaitable, Needs, Stage, StageContext, TaskDefinition, UndoContext } from "./definition.js";
import type { NoNeeds, Values } from "./needs.js";
import { resolvePolicy } from "./policy.js";
import { checkStage, type Skippable, type StageOptions } from "./stage-options.js";

export interface TaskOptions<N, When, Result> extends StageOptions<N, When> {
  /** Returns JSON. It may run more than once: give `context.idempotencyKey` to whatever it changes. */
  run: (needs: Values<N>, context: StageContext<N>) => Result;
  /**
   * For a quick, pure stage: runs it as a local activity, which is faster and keeps its input out of history,
   * but holds up its siblings. A function decides for each run. A retry is an ordinary activity.
   */
  local?: boolean | ((needs: Values<N>) => boolean);
  /**
   * Takes the stage's effect back if it finished and its run then fails or is cancelled. It has the stage's `retry` and
   * timeouts, and may run more than once: give `context.idempotencyKey` to whatever it changes.
   */
  undo?: (result: Returned<Awaited<NoInfer<Result>>>, needs: Values<N>, context: UndoContext) => unknown;
}

/** A stage of your own code. */
export function stage<Result, N extends Needs = NoNeeds, When extends Awaitable<boolean> = never>(
  id: string,
  options: TaskOptions<N, When, Result> & MustBeJson<Awaited<Result>>,
): Stage<Returned<Awaited<Result>>, Skippable<N, When>> {
  const { where, needs } = checkStage(id, options, ["run", "local", "undo"]);
  const { when, run, local, undo } = options;
  checkFunction(where, "run", run);
  if (undo !== undefined) checkFunction(where, "undo", undo);
  const definition: TaskDefinition = {
    kind: "task",
    id,
    needs,
    when,
    run,
    undo,
    // A bound function shows no source.
    source: String(run).endsWith("{ [native code] }") ? undefined : String(run),
    local: local === true ? () => true : local || undefined,
    policy: resolvePolicy(where, options, local === true ? "local" : "code"),
  };
  return { kind: "stage", id, definition };
}
