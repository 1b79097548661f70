import { MAX_CONCURRENCY } from "../protocol/limits.js";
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

function childStage(
  id: string,
  options: PolicyOptions & Pick<ChildDefinition, "when">,
  checked: { where: string; needs: Needs },
  own: Pick<ChildDefinition, "pipeline" | "items" | "map">,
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
