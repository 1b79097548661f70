import { Context } from "@temporalio/activity";
import type { Report } from "../src/protocol/facts.js";
import { SESSION } from "../src/protocol/session/wire.js";
import { ACTIVITY } from "../src/protocol/wire.js";
import { HeartbeatLoad } from "./execution/liveness.js";
import { Requeue, requeueFailure } from "./execution/requeue.js";
import { RunQueries } from "./execution/run-queries.js";
import { storableFailure } from "./execution/storable-failure.js";
import { reapLease } from "./lease/reap.js";
import { cancelResponse } from "./model-call/cancel.js";
import { ModelQueue } from "./model-call/model-queue.js";
import { TakeOvers } from "./model-call/take-over.js";
import { TextPacer } from "./model-call/text-batches.js";
import { describe, plan } from "./planning/plan.js";
import { TagAttribute } from "./planning/tag-attribute.js";
import { EarlierRuns } from "./reuse/earlier-runs.js";
import { runStep } from "./run-step.js";
import { readTurn } from "./session/read-turn.js";
import { deleteTurns, lookUp, saveTurns } from "./session/store.js";
import type { WorkerState } from "./worker-state.js";

export type WorkerSettings = Pick<
  WorkerState,
  "catalogue" | "payloadLimit" | "payloadDir" | "simulated" | "leases" | "mcp" | "lines"
>;

export function createActivities(settings: WorkerSettings): object {
  const worker: WorkerState = {
    ...settings,
    heartbeats: new HeartbeatLoad(),
    takeOvers: new TakeOvers(),
    queries: new RunQueries(),
    modelQueue: new ModelQueue(),
    pacer: new TextPacer(),
    earlierRuns: new EarlierRuns(),
    tagAttribute: new TagAttribute(),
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
    [ACTIVITY.cancel]: activity(cancelResponse),
    [ACTIVITY.lease]: activity(reapLease),
    [SESSION.activity.lookUp]: activity(lookUp),
    [SESSION.activity.readTurn]: activity(readTurn),
    [SESSION.activity.save]: activity(saveTurns),
    [SESSION.activity.delete]: activity(deleteTurns),
    // Temporal's catch-all. A step's activity type is its stage's or tool's name, known to this worker or not.
    default: activity(runStep),
  };
}
