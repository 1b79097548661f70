import { MAX_CONCURRENCY, MAX_LOOP_ROUNDS } from "../protocol/limits.js";
import type { ItemResult } from "../protocol/result.js";
import { checkCount, checkFunction, refuse } from "./checks.js";
import type { Awaitable, ChildDefinition, Needs, Pipeline, Stage } from "./definition.js";
import type { NoNeeds, Values } from "./needs.js";
import { isPipeline } from "./pipeline.js";
import { type PolicyOptions, resolvePolicy } from "./policy.js";
import { checkStage, type Skippable, type StageOptions } from "./stage-options.js";

export interface PipelineStageOptions<N, When, Given, Output> extends StageOptions<N, When> {
  pipeline: Pipeline<Given, Output>;
  input: (needs: Values<N>) => Awaitable<NoInfer<Given>>;
}

export interface MapOptions<N, When, Given, Output, OnError> extends StageOptions<N, When> {
  pipeline: Pipeline<Given, Output>;
  /** One input for each run of `pipeline`: at most 10,000. */
  items: (needs: Values<N>) => Awaitable<readonly NoInfer<Given>[]>;
  /** How many items run at once. Default 10, at most 1,000. */
  concurrency?: number;
  /** `"fail"`, the default, starts no more items after a failed one. `"collect"` gives each item's output or error. */
  onError?: OnError;
}

export interface LoopOptions<N, When, Given, Output> extends StageOptions<N, When> {
  /** What one round runs. */
  pipeline: Pipeline<Given, Output>;
  /** A round's input. `last` is the output of the round before, and `undefined` in the first. */
  input: (needs: Values<N>, last: NoInfer<Output> | undefined) => Awaitable<NoInfer<Given>>;
  /** Ends the loop, with this round's output as its result, by returning true. */
  until: (output: NoInfer<Output>, needs: Values<N>) => Awaitable<boolean>;
  /** At most 1,000. */
  maxRounds: number;
  /** When the last round does not satisfy `until`: `"fail"`, the default, or `"last"`, which takes its output. */
  onMaxRounds?: "fail" | "last";
}

function childStage(
  id: string,
  options: PolicyOptions & Pick<ChildDefinition, "when">,
  checked: { where: string; needs: Needs },
  own: Pick<ChildDefinition, "pipeline" | "items" | "map" | "loop">,
): Pick<Stage, "kind" | "id" | "definition"> {
  const { where, needs } = checked;
  if (!isPipeline(own.pipeline)) refuse(where, `"pipeline" must be made by pipeline().`);
  const policy = resolvePolicy(where, options, "code");
  // Children may wait days for a person, so only a timeout that was asked for applies to them.
  const timeoutMs = options.scheduleToCloseTimeout === undefined ? undefined : policy.timing.scheduleToClose;
  return { kind: "stage", id, definition: { kind: "child", id, needs, when: options.when, policy, timeoutMs, ...own } };
}

/** Runs another pipeline as a child workflow. Its result is that pipeline's output. */
export function pipelineStage<Given, Output, N extends Needs = NoNeeds, When extends Awaitable<boolean> = never>(
  id: string,
  options: PipelineStageOptions<N, When, Given, Output>,
): Stage<Output, Skippable<N, When>> {
  const checked = checkStage(id, options, ["pipeline", "input"]);
  const { pipeline, input } = options;
  checkFunction(checked.where, "input", input);
  return childStage(id, options, checked, { pipeline, items: async (needs: Values<N>) => [await input(needs)] });
}

/** Runs a pipeline once for each item. Its result is their outputs, in the order of the items. */
export function mapStage<
  Given,
  Output,
  N extends Needs = NoNeeds,
  When extends Awaitable<boolean> = never,
  OnError extends "fail" | "collect" = "fail",
>(
  id: string,
  options: MapOptions<N, When, Given, Output, OnError>,
): Stage<(OnError extends "collect" ? ItemResult<Output> : Output)[], Skippable<N, When>> {
  const checked = checkStage(id, options, ["pipeline", "items", "concurrency", "onError"]);
  const { pipeline, items, concurrency = 10, onError = "fail" } = options;
  checkFunction(checked.where, "items", items);
  checkCount(checked.where, "concurrency", concurrency, MAX_CONCURRENCY);
  if (onError !== "fail" && onError !== "collect") refuse(checked.where, `"onError" must be "fail" or "collect".`);
  return childStage(id, options, checked, { pipeline, items, map: { concurrency, collect: onError === "collect" } });
}

/** Runs a pipeline again and again, each round as a child run, until its output is good enough. That is its result. */
export function loopStage<Given, Output, N extends Needs = NoNeeds, When extends Awaitable<boolean> = never>(
  id: string,
  options: LoopOptions<N, When, Given, Output>,
): Stage<Output, Skippable<N, When>> {
  const checked = checkStage(id, options, ["pipeline", "input", "until", "maxRounds", "onMaxRounds"]);
  const { where } = checked;
  const { pipeline, input, until, maxRounds, onMaxRounds = "fail" } = options;
  checkFunction(where, "input", input);
  checkFunction(where, "until", until);
  checkCount(where, "maxRounds", maxRounds, MAX_LOOP_ROUNDS);
  if (onMaxRounds !== "fail" && onMaxRounds !== "last") refuse(where, `"onMaxRounds" must be "fail" or "last".`);
  const items = async (needs: Values<N>, last?: Output): Promise<Given[]> => [await input(needs, last)];
  return childStage(id, options, checked, { pipeline, items, loop: { maxRounds, until, onMaxRounds } });
}
