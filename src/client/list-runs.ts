import type { Client, WorkflowExecutionInfo } from "@temporalio/client";
import { StageError } from "../protocol/stage-error.js";
import { hasTags, NO_TAGS, type Tags } from "../protocol/tags.js";
import { MEMO, RESERVED_PREFIX } from "../protocol/wire.js";
import { howToRegisterTags, lacksTagsAttribute, tagConditions } from "../temporal/tag-search.js";
import { checkedTags } from "./checked-tags.js";

/** Each state, with the name that Temporal's search has for it. */
const STATUS_OF = {
  running: "Running",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Canceled",
  terminated: "Terminated",
  timed_out: "TimedOut",
};

export type RunState = keyof typeof STATUS_OF;

export interface RunSummary {
  id: string;
  runId: string;
  pipeline: string;
  state: RunState;
  tags: Tags;
  /** Epoch milliseconds. */
  startedAt: number;
  closedAt?: number;
  /** The ids of the approvals that are open. */
  waiting: string[];
  /** Set when the simulator of `restage dev` has answered in a model's place. */
  simulated?: boolean;
}

export interface ListOptions {
  /** Default 50. */
  limit?: number;
  pipeline?: string;
  /** Only the runs that wait for an answer. */
  waiting?: boolean;
  /** Only the runs that have all of these. A run is found once a worker has begun it. */
  tags?: Tags;
  state?: RunState;
}

export function summaryOf(info: Omit<WorkflowExecutionInfo, "raw">): RunSummary {
  // Runs never continue as new, so these are all the states that one can be in.
  const state = info.status.name.toLowerCase() as RunState;
  const waiting = info.memo?.[MEMO.waiting];
  return {
    id: info.workflowId,
    runId: info.runId,
    pipeline: info.type,
    state,
    tags: { ...Object(info.memo?.[MEMO.tags]) },
    startedAt: info.startTime.getTime(),
    closedAt: info.closeTime?.getTime(),
    waiting: state === "running" && Array.isArray(waiting) ? waiting : [],
    ...(info.memo?.[MEMO.simulated] === true && { simulated: true }),
  };
}

/** The queue's runs, running ones first and then the newest. A child run is listed only while it waits for an answer. */
export async function listRuns(client: Client, taskQueue: string, options: ListOptions): Promise<RunSummary[]> {
  const { limit = 50, pipeline, waiting, state } = options;
  const tags = checkedTags(options.tags) ?? NO_TAGS;
  if (state !== undefined && !Object.hasOwn(STATUS_OF, state)) {
    throw new TypeError(`state must be one of ${Object.keys(STATUS_OF).join(", ")}, not ${JSON.stringify(state)}.`);
  }
  const terms = [`TaskQueue = ${JSON.stringify(taskQueue)}`, ...tagConditions(tags)];
  if (state) terms.push(`ExecutionStatus = "${STATUS_OF[state]}"`);
  if (pipeline !== undefined) terms.push(`WorkflowType = ${JSON.stringify(pipeline)}`);
  if (waiting) terms.push(`ExecutionStatus = "Running"`);
  const runs: RunSummary[] = [];
  try {
    for await (const info of client.workflow.list({ query: terms.join(" AND ") })) {
      const run = summaryOf(info);
      const incidental = waiting || info.memo?.[MEMO.child] || run.pipeline.startsWith(RESERVED_PREFIX);
      if (incidental && run.waiting.length === 0) continue;
      // A server on SQLite does not tell upper case from lower.
      if (!hasTags(run.tags, tags)) continue;
      if (runs.push(run) >= limit) break;
    }
  } catch (cause) {
    if (!lacksTagsAttribute(cause)) throw cause;
    throw new StageError(howToRegisterTags(client), { code: "tags_not_searchable", cause });
  }
  return runs;
}
