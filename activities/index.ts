import type { Report } from "../src/protocol/facts.js";
import type { StepArgs } from "../src/protocol/steps.js";
import { ACTIVITY, type CancelArgs, type PlanArgs } from "../src/protocol/wire.js";
import { EarlierRuns } from "./earlier-runs.js";
import { HeartbeatLoad } from "./execution/liveness.js";
import { CallSlots } from "./model-call/model-queue.js";
import { TextPacer } from "./model-call/text-batches.js";
import { describe, plan } from "./plan.js";
import { runStep } from "./run-step.js";
import type { WorkerState } from "./worker-state.js";

async function cancel(
  { catalogue }: WorkerState,
  { pipeline, version, stage, model, responseId }: CancelArgs,
): Promise<void> {
  const definition = catalogue.find(pipeline, version)?.stages.get(stage);
  const background = definition?.kind === "llm" ? definition.models[model]?.background : undefined;
  if (!background)
    throw new Error(`This worker lacks the model of stage "${stage}" in "${pipeline}" version ${version}.`);
  await background.cancel(responseId);
}

export function createActivities(settings: Pick<WorkerState, "catalogue" | "payloadLimit" | "payloadDir">): object {
  const worker: WorkerState = {
    ...settings,
    heartbeats: new HeartbeatLoad(),
    slots: new CallSlots(),
    pacer: new TextPacer(),
    earlierRuns: new EarlierRuns(),
  };
  return {
    [ACTIVITY.plan]: (args: PlanArgs) => plan(worker, args),
    [ACTIVITY.describe]: (args: PlanArgs) => describe(worker, args),
    [ACTIVITY.record]: async (report: Report) => report,
    [ACTIVITY.cancel]: (args: CancelArgs) => cancel(worker, args),
    // Temporal's catch-all. A step's activity type is its stage's or tool's name, known to this worker or not.
    default: (args: StepArgs) => runStep(worker, args),
  };
}
