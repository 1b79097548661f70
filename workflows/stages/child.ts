import { CancellationScope, workflowInfo } from "@temporalio/workflow";
import type { Fact } from "../../src/protocol/facts.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_PAYLOAD_BYTES, SMALL_MAP } from "../../src/protocol/limits.js";
import type { ChildPlan } from "../../src/protocol/plan.js";
import { childScope } from "../../src/protocol/wire.js";
import { type Run, sized } from "../engine/run.js";
import { refuseFullHistory, runStep } from "../engine/step.js";
import { type Brood, type Outcome, runItems } from "./child-runs.js";
import { runInGroups } from "./map-groups.js";

/** Runs a `pipelineStage` or a `mapStage`: an activity makes the items, and each becomes a child run. */
export async function runChildStage(run: Run, plan: ChildPlan): Promise<void> {
  const { id, timing, map } = plan;
  await runStep(run, { id, name: id, summary: map ? "items" : "input", timing, input: run.inputOf(plan) });
  const stage = run.state.stages.get(id);
  if (!stage || stage.ended) return;

  const { items } = stage;
  // With no storage, each item is written to history again as a child's input.
  if (run.payloadLimit === MAX_PAYLOAD_BYTES) refuseFullHistory(jsonBytes(items));
  const { workflowId, originalExecutionRunId } = workflowInfo();
  const large = items.length > SMALL_MAP;
  const brood: Brood = {
    plan,
    scope: childScope(workflowId, originalExecutionRunId, run.options),
    sources: run.sourcesOf(id),
    payloadLimit: run.payloadLimit,
    // Nobody is shown the text of a large map's items.
    live: large ? undefined : run.options.live,
    trace: run.options.trace,
  };

  const progress: Extract<Fact, { type: "progress" }> = { type: "progress", done: 0, failed: 0, total: items.length };
  const reportProgress = async ({ results, failure }: Outcome): Promise<void> => {
    if (failure) return;
    progress.done += results.length;
    progress.failed += results.filter(({ ok }) => !ok).length;
    await run.record(id, [{ ...progress }]);
  };
  const concurrency = map?.concurrency ?? 1;
  const scope = new CancellationScope({ cancellable: true, timeout: plan.timeoutMs });
  const { results, usage, ...outcome } = await scope.run(() =>
    large
      ? runInGroups(run, brood, items, concurrency, reportProgress)
      : runItems(run, brood, { offset: 0, items }, concurrency),
  );
  const timedOut = outcome.failure?.code === "cancelled" && scope.consideredCancelled && !run.state.cancelling;
  const failure = timedOut
    ? { code: "timeout", message: "it did not end within scheduleToCloseTimeout." }
    : outcome.failure;

  if (!failure) {
    const outputs = map?.collect ? results : results.map((result) => (result.ok ? result.output : null));
    run.values.set(id, sized(map ? outputs : outputs[0]));
  }
  await run.record(id, [{ type: "ended", status: failure ? "failed" : "completed", error: failure, usage }]);
}
