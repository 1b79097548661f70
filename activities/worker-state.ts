import type { StepInput } from "../src/protocol/steps.js";
import type { Catalogue } from "./catalogue.js";
import type { Execution } from "./execution/execution.js";
import type { HeartbeatLoad } from "./execution/liveness.js";
import type { RunQueries } from "./execution/run-queries.js";
import type { Leases } from "./lease/leases.js";
import type { McpConnections } from "./mcp/connections.js";
import type { ModelQueue } from "./model-call/model-queue.js";
import type { TakeOvers } from "./model-call/take-over.js";
import type { TextPacer } from "./model-call/text-batches.js";
import type { TagAttribute } from "./planning/tag-attribute.js";
import type { Lines } from "./rate-limits/lines.js";
import type { EarlierRuns } from "./reuse/earlier-runs.js";

/** What the activities of one worker share. */
export interface WorkerState {
  catalogue: Catalogue;
  /** The largest value that the worker's data converter can carry. */
  payloadLimit: number;
  payloadDir?: string;
  /** Whether `restage dev` has put its simulator in OpenAI's place. */
  simulated: boolean;
  heartbeats: HeartbeatLoad;
  leases: Leases;
  mcp: McpConnections;
  takeOvers: TakeOvers;
  queries: RunQueries;
  modelQueue: ModelQueue;
  lines: Lines;
  pacer: TextPacer;
  earlierRuns: EarlierRuns;
  tagAttribute: TagAttribute;
}

/** What the code for each kind of step is given. */
export interface StepContext {
  worker: WorkerState;
  execution: Execution;
  input: StepInput;
  /** Hash of the stage's needs. A rerun reuses the result of code or of a person only if it matches. */
  needsDigest: string;
}
