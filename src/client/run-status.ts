import type { Client, WorkflowExecutionInfo } from "@temporalio/client";
import type { StageReport } from "../protocol/result.js";
import { summarise } from "../protocol/state/run-state.js";
import type { TokenUsage } from "../protocol/usage.js";
import { MEMO, RESERVED_PREFIX } from "../protocol/wire.js";
import { readState } from "../temporal/snapshot.js";
import { EventStream } from "./event-stream.js";
import type { RunLink } from "./run-link.js";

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
}

export interface RunStatus extends Omit<RunSummary, "waiting"> {
  /** Absent until a worker has planned the run. */
  version?: string;
  stages: Record<string, StageReport>;
  usage: TokenUsage;
  /** The open approvals, with those of the children whose events the run shows. */
  waiting: { approvalId: string; stageId: string; question: unknown }[];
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

export async function readStatus(link: RunLink): Promise<RunStatus> {
  const summary = summaryOf(await link.describe());
  const state = await readState(link.session.temporal, { workflowId: summary.id, runId: summary.runId });
  const waiting = new Map<string, RunStatus["waiting"][number]>();
  if (summary.state === "running") {
    for await (const event of new EventStream(link, undefined, { follow: false })) {
      if (event.kind === "stage:approval-requested") {
        const { approvalId, stageId, question } = event;
        waiting.set(approvalId, { approvalId, stageId, question });
      } else if (event.kind === "stage:approval-answered" && event.outcome !== "invalid")
        waiting.delete(event.approvalId);
      else if (event.kind === "stage:end") {
        for (const [id, { stageId }] of waiting) if (stageId === event.stageId) waiting.delete(id);
      }
    }
  }
  return { ...summary, version: state.plan?.version, ...summarise(state), waiting: [...waiting.values()] };
}
