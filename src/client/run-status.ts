import type { Client, WorkflowExecutionInfo } from "@temporalio/client";
import type { StageReport } from "../protocol/result.js";
import type { OpenApproval } from "../protocol/state/approvals.js";
import { newRunState, summarise } from "../protocol/state/run-state.js";
import { messageOf } from "../protocol/text.js";
import type { TokenUsage } from "../protocol/usage.js";
import { MEMO, RESERVED_PREFIX } from "../protocol/wire.js";
import { workflowTaskFailure } from "../temporal/snapshot.js";
import { isStorageError } from "../temporal/storage-errors.js";
import { EventStream } from "./event-stream.js";
import { type FailedUndo, readFailedUndos } from "./failed-undos.js";
import { largeMapWaits } from "./large-map-waits.js";
import { RunLink } from "./run-link.js";
import { addItemWaits, applyEvent, planOf, type RunView } from "./run-view.js";

export type RunState = "running" | "completed" | "failed" | "cancelled" | "terminated" | "timed_out";

export interface RunSummary {
  id: string;
  runId: string;
  pipeline: string;
  state: RunState;
  /** Epoch milliseconds. */
  startedAt: number;
  closedAt?: number;
  /** The ids of the approvals that are open. */
  waiting: string[];
  /** Set when the simulator of `restage dev` has answered in a model's place. */
  simulated?: boolean;
}

export interface RunStatus extends Omit<RunSummary, "waiting"> {
  /** Absent until a worker has planned the run. */
  version?: string;
  stages: Record<string, StageReport>;
  usage: TokenUsage;
  /** What waits for an answer or an event, in the run or at any depth below it, by the path that this run takes. */
  waiting: OpenApproval[];
  /** Set when undos have failed for good, in the run or below it. */
  failedUndos?: FailedUndo[];
  /** Why the run cannot go on, or cannot be read whole, such as a payload's file that is gone. */
  problem?: string;
}

export interface ListOptions {
  /** Default 50. */
  limit?: number;
  pipeline?: string;
  /** Only the runs that wait for an answer. */
  waiting?: boolean;
}

function summaryOf(info: Omit<WorkflowExecutionInfo, "raw">): RunSummary {
  // Runs never continue as new, so these are all the states that one can be in.
  const state = info.status.name.toLowerCase() as RunState;
  const waiting = info.memo?.[MEMO.waiting];
  return {
    id: info.workflowId,
    runId: info.runId,
    pipeline: info.type,
    state,
    startedAt: info.startTime.getTime(),
    closedAt: info.closeTime?.getTime(),
    waiting: state === "running" && Array.isArray(waiting) ? waiting : [],
    ...(info.memo?.[MEMO.simulated] === true && { simulated: true }),
  };
}

/** The queue's runs, running ones first and then the newest. A child run is listed only while it waits for an answer. */
export async function listRuns(client: Client, taskQueue: string, options: ListOptions): Promise<RunSummary[]> {
  const { limit = 50, pipeline, waiting } = options;
  const terms = [`TaskQueue = ${JSON.stringify(taskQueue)}`];
  if (pipeline !== undefined) terms.push(`WorkflowType = ${JSON.stringify(pipeline)}`);
  if (waiting) terms.push(`ExecutionStatus = "Running"`);
  const runs: RunSummary[] = [];
  for await (const info of client.workflow.list({ query: terms.join(" AND ") })) {
    const run = summaryOf(info);
    const incidental = waiting || info.memo?.[MEMO.child] || run.pipeline.startsWith(RESERVED_PREFIX);
    if (incidental && run.waiting.length === 0) continue;
    if (runs.push(run) >= limit) break;
  }
  return runs;
}

/**
 * Reads a run once, as it now stands. `status()` and the command line both show what this gives. A closed run has no
 * open approvals, so its children are read only if `withClosedChildren` asks for their stages.
 */
export async function viewRun(
  link: RunLink,
  { withClosedChildren }: { withClosedChildren: boolean },
): Promise<{ status: RunStatus; view: RunView }> {
  const description = await link.describe();
  const summary = summaryOf(description);
  const isRunning = summary.state === "running";
  const pinned = new RunLink(link.session, summary.id, summary.runId);
  const events = new EventStream(pinned, undefined, { follow: false }, { children: isRunning || withClosedChildren });
  const view: RunView = new Map();
  let state = newRunState(summary.pipeline);
  let problem: string | undefined;
  let failedUndos: FailedUndo[] = [];
  try {
    for await (const delivery of events.deliveries()) {
      if (!delivery.released) applyEvent(view, delivery.event, planOf(delivery));
      if (!delivery.prefix) state = delivery.state;
    }
    const { temporal } = link.session;
    if (isRunning) addItemWaits(view, await largeMapWaits(temporal, description));
    failedUndos = await readFailedUndos(temporal, pinned, state);
  } catch (error) {
    if (!isStorageError(error)) throw error;
    problem = messageOf(error);
  }
  if (isRunning && (description.raw.pendingWorkflowTask?.attempt ?? 1) > 1) {
    problem ??= await workflowTaskFailure(link.session.temporal, pinned);
  }
  const waiting = isRunning ? [...view.values()].flatMap((stage) => [...stage.waiting.values()]) : [];
  const status = {
    ...summary,
    version: state.plan?.version,
    ...summarise(state),
    waiting,
    ...(failedUndos.length > 0 && { failedUndos }),
    ...(problem && { problem }),
  };
  return { status, view };
}
