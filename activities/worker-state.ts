import type { Catalogue } from "./catalogue.js";
import type { EarlierRuns } from "./earlier-runs.js";
import type { HeartbeatLoad } from "./execution/liveness.js";
import type { CallSlots } from "./model-call/model-queue.js";
import type { TextPacer } from "./model-call/text-batches.js";

/** What the activities of one worker share. */
export interface WorkerState {
  catalogue: Catalogue;
  /** The largest value that the worker's data converter can carry. */
  payloadLimit: number;
  payloadDir?: string;
  heartbeats: HeartbeatLoad;
  slots: CallSlots;
  pacer: TextPacer;
  earlierRuns: EarlierRuns;
}
