import type { CallSlots } from "./call-slots.js";
import type { Catalogue } from "./catalogue.js";
import type { EarlierRuns } from "./earlier-runs.js";
import type { HeartbeatLoad } from "./heartbeat-load.js";
import type { TextPacer } from "./text-lane.js";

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
