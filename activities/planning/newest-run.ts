// A rerun knows the runs that led to it, and not their other reruns. With undo that is not enough: another rerun may
// have undone the very work whose key this one would use. So such reruns form one line, whose end is kept in Temporal.
import type { Context } from "@temporalio/activity";
import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import { newLineage, type RerunSource } from "../../src/protocol/identity.js";
import { WORKFLOW } from "../../src/protocol/wire.js";
import type { RunRef } from "../../src/temporal/history-pages.js";
import { readStart, resetSuccessor } from "../../src/temporal/snapshot.js";
import { digestOf } from "../execution/digest.js";
import { runOf } from "../execution/outbox.js";
import type { EarlierRuns } from "../reuse/earlier-runs.js";

/** The memo of the workflow that marks the end of a line. It does nothing else. */
interface Mark {
  run: Required<RunRef>;
  /** The run that it follows. */
  after: RerunSource;
}

interface Line {
  /** The newest run of the work, in the place of the one that the rerun named. */
  source: RerunSource;
  isRunning: boolean;
  /** Makes the rerun the newest. */
  join(): Promise<unknown>;
}

/** The line that the run being planned joins. `named` is the run that it was told to follow. */
export async function findLine(
  context: Context,
  earlierRuns: EarlierRuns,
  named: RerunSource,
): Promise<Line | undefined> {
  const { client } = context;
  const { taskQueue } = context.info;
  const self = runOf(context);
  const run = await earlierRuns.read(client, named);
  if (!run) return undefined;
  // A run that was refused before it had a plan belongs to the work that it named.
  const [before] = run.start.options.sources ?? [];
  if (!run.state.plan && before)
    return findLine(context, earlierRuns, { ...before, from: named.from ?? before.from, restart: named.restart });
  const { origin, path } = run.state.lineage ?? newLineage(run.start.origin);
  const workflowId = `${WORKFLOW.newest}:${digestOf([origin, path])}`;
  const { memo } = (await client.workflow.getHandle(workflowId).describe().catch(unlessForgotten)) ?? {};
  // Only `join` writes this memo.
  const mark = memo as Mark | undefined;
  const found = mark && (await standingOf(client, mark.run).catch(unlessForgotten));
  // A run is planned again after a crash, and after a reset to its start.
  const newest = mark && found?.source.runId === self.runId ? { source: mark.after, isRunning: false } : found;
  const source = { ...named, ...newest?.source };
  const start = {
    workflowId,
    taskQueue,
    memo: { run: self, after: source },
    workflowIdConflictPolicy: "TERMINATE_EXISTING",
  } as const;
  return { source, isRunning: newest?.isRunning ?? false, join: () => client.workflow.start(WORKFLOW.newest, start) };
}

async function standingOf(client: Client, run: Required<RunRef>): Promise<Omit<Line, "join">> {
  const ref = { ...run, runId: (await resetSuccessor(client, run)) ?? run.runId };
  const { status } = await client.workflow.getHandle(ref.workflowId, ref.runId).describe();
  return { source: { ...ref, scope: (await readStart(client, ref)).scope }, isRunning: status.name === "RUNNING" };
}

function unlessForgotten(error: unknown): undefined {
  if (error instanceof WorkflowNotFoundError) return undefined;
  throw error;
}
