import { CancellationScope, workflowInfo } from "@temporalio/workflow";
import type { Fact } from "../../src/protocol/facts.js";
import { childScope } from "../../src/protocol/identity.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_PAYLOAD_BYTES, SMALL_MAP } from "../../src/protocol/limits.js";
import type { ChildPlan, StagePlan } from "../../src/protocol/plan.js";
import { isFormat1, type StageState } from "../../src/protocol/state/run-state.js";
import { endedBy } from "../engine/failures.js";
import { sized, type WorkflowRun } from "../engine/run.js";
import { refuseFullHistory, runStep } from "../engine/step.js";
import { type ChildContext, type ItemPage, type Outcome, runItems } from "./child-runs.js";
import { runInGroups } from "./map-groups.js";

/** Runs a `pipelineStage` or a `mapStage`: an activity makes the items, and each becomes a child run. */
export async function runChildStage(run: WorkflowRun, stage: StageState, plan: ChildPlan): Promise<void> {
  const { id, map } = plan;
  await runStep(run, { id, stage: plan, summary: map ? "items" : "input", input: run.inputOf(plan) });
  if (stage.ended) return;

  const { items, itemKeys } = stage;
  // With no storage, each item is written to history again as a child's input.
  if (run.payloadLimit === MAX_PAYLOAD_BYTES) refuseFullHistory(jsonBytes(items));
  const large = items.length > SMALL_MAP;
  const page: ItemPage = { offset: 0, items, keys: isFormat1(run.state) ? undefined : itemKeys };
  // Nobody is shown the text of a large map's items.
  const context: ChildContext = { ...childContext(run, plan), ...(large && { live: undefined }) };

  const progress: Extract<Fact, { type: "progress" }> = { type: "progress", done: 0, failed: 0, total: items.length };
  const reportProgress = async ({ results, failure }: Outcome): Promise<void> => {
    if (failure) return;
    progress.done += results.length;
    progress.failed += results.filter(({ ok }) => !ok).length;
    await run.record(id, [{ ...progress }]);
  };
  const scope = new CancellationScope({ cancellable: true, timeout: plan.timeoutMs });
  const { results, usage, ...outcome } = await scope.run(() =>
    large ? runInGroups(run, context, page, reportProgress) : runItems(run, context, page, map?.concurrency ?? 1),
  );
  const failure = failureWithin(scope, run, outcome.failure);
  if (!failure) {
    const outputs = map?.collect ? results : results.map((result) => (result.ok ? result.output : null));
    run.values.set(id, sized(map ? outputs : outputs[0]));
  }
  await run.record(id, [{ ...(failure ? endedBy(failure) : { type: "ended", status: "completed" }), usage }]);
}

export function childContext<Plan extends StagePlan>(run: WorkflowRun, plan: Plan): ChildContext<Plan> {
  const { workflowId, runId, originalExecutionRunId } = workflowInfo();
  const { place, live, trace, child } = run.options;
  const { lineage, address } = run;
  const afterReset = runId !== originalExecutionRunId || place?.afterReset;
  const madeUp = run.isMadeUp(plan) || undefined;
  const rootSources = place ? place.rootSources : run.state.sources;
  return {
    plan,
    scope: childScope(workflowId, originalExecutionRunId, child !== undefined),
    sources: run.sourcesOf(plan.id),
    payloadLimit: run.payloadLimit,
    live,
    trace,
    ...(run.state.tags && { tags: run.state.tags }),
    owner: isFormat1(run.state)
      ? undefined
      : { lineage, address, afterReset, madeUp, rootSources: rootSources?.length ? rootSources : undefined },
  };
}

/** Children that were cancelled by the stage's own `scope` have run out of time. */
export function failureWithin(
  scope: CancellationScope,
  run: WorkflowRun,
  failure: Outcome["failure"],
): Outcome["failure"] {
  const timedOut = failure?.code === "cancelled" && scope.consideredCancelled && !run.state.cancelling;
  return timedOut ? { code: "timeout", message: "it did not end within scheduleToCloseTimeout." } : failure;
}
