import { Context } from "@temporalio/activity";
import { findReader } from "../src/models/find-model.js";
import type { Report } from "../src/protocol/facts.js";
import { ACTIVITY, type CancelArgs } from "../src/protocol/wire.js";
import { HeartbeatLoad } from "./execution/liveness.js";
import { Requeue, requeueFailure } from "./execution/requeue.js";
import { storableFailure } from "./execution/storable-failure.js";
import { ModelQueue } from "./model-call/model-queue.js";
import { TextPacer } from "./model-call/text-batches.js";
import { describe, plan } from "./planning/plan.js";
import { EarlierRuns } from "./reuse/earlier-runs.js";
import { runStep } from "./run-step.js";
import type { WorkerState } from "./worker-state.js";

async function cancel({ catalogue }: WorkerState, args: CancelArgs): Promise<void> {
  const { pipeline, version, stage, model, responseId } = args;
  const definition = catalogue.find(pipeline, version)?.stages.get(stage);
  const ref = typeof model === "number" ? { name: "", index: model } : model;
  const background = definition?.kind === "llm" && findReader(definition.models, ref)?.model.background;
  if (!background)
    throw new Error(`This worker lacks the model of stage "${stage}" in "${pipeline}" version ${version}.`);
  await background.cancel(responseId);
}

export type WorkerSettings = Pick<WorkerState, "catalogue" | "payloadLimit" | "payloadDir" | "simulated">;

export function createActivities(settings: WorkerSettings): object {
  const worker: WorkerState = {
    ...settings,
    heartbeats: new HeartbeatLoad(),
    modelQueue: new ModelQueue(),
    pacer: new TextPacer(),
    earlierRuns: new EarlierRuns(),
  };
  /** Everything that an activity throws leaves through here. */
  const activity =
    <Args>(run: (worker: WorkerState, args: Args) => Promise<unknown>) =>
    (args: Args): Promise<unknown> =>
      run(worker, args).catch((error: unknown) => {
        throw storableFailure(error instanceof Requeue ? requeueFailure(Context.current(), error) : error);
      });
  return {
    [ACTIVITY.plan]: activity(plan),
    [ACTIVITY.describe]: activity(describe),
    [ACTIVITY.record]: async (report: Report) => report,
    [ACTIVITY.cancel]: activity(cancel),
    // Temporal's catch-all. A step's activity type is its stage's or tool's name, known to this worker or not.
    default: activity(runStep),
  };
}
