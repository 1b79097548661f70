import type { StageReport } from "../protocol/result.js";
import type { OpenApproval } from "../protocol/state/approvals.js";
import { newRunState, summarise } from "../protocol/state/run-state.js";
import { messageOf } from "../protocol/text.js";
import type { TokenUsage } from "../protocol/usage.js";
import { workflowTaskFailure } from "../temporal/snapshot.js";
import { isStorageError } from "../temporal/storage-errors.js";
import { EventStream } from "./event-stream.js";
import { type FailedUndo, readFailedUndos } from "./failed-undos.js";
import { largeMapWaits } from "./large-map-waits.js";
import { type RunSummary, summaryOf } from "./list-runs.js";
import { RunLink } from "./run-link.js";
import { addItemWaits, applyEvent, planOf, type RunView } from "./run-view.js";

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
  const pinned = new RunLink(link.backend, summary.id, summary.runId);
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
    const { temporal } = link.backend;
    if (isRunning) addItemWaits(view, await largeMapWaits(temporal, description));
    failedUndos = await readFailedUndos(temporal, pinned, state);
  } catch (error) {
    if (!isStorageError(error)) throw error;
    problem = messageOf(error);
  }
  if (isRunning && (description.raw.pendingWorkflowTask?.attempt ?? 1) > 1) {
    problem ??= await workflowTaskFailure(link.backend.temporal, pinned);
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
