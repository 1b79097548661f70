// A rerun knows the runs that led to it, and not their other reruns. With undo that is not enough: another rerun may
// have undone the very work whose key this one would use. So the reruns of some work form a line. Each marks its place
// with a workflow whose id is made from the run before it, and which Temporal lets only one of them start.
import { ApplicationFailure, type Context } from "@temporalio/activity";
import { type Client, WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError } from "@temporalio/client";
import type { RerunSource } from "../../src/protocol/identity.js";
import { WORKFLOW } from "../../src/protocol/wire.js";
import type { RunRef } from "../../src/temporal/history-pages.js";
import { type RunSnapshot, readSnapshot, resetSuccessor } from "../../src/temporal/snapshot.js";
import { runOf } from "../execution/outbox.js";
import type { EarlierRuns } from "../reuse/earlier-runs.js";

interface Line {
  /** The run to follow: the one that was named or, where an undo is involved, the newest. */
  source: RerunSource;
  /** Takes the place at the line's end. False if another rerun has taken it meanwhile. */
  join(): Promise<boolean>;
}

/** The line that the run being planned joins. `canUndo` says whether its own pipeline has an undo. */
export async function findLine(
  context: Context,
  earlierRuns: EarlierRuns,
  named: RerunSource,
  canUndo: boolean,
): Promise<Line | undefined> {
  const { client } = context;
  const self = runOf(context);
  const first = await earlierRuns.read(client, named);
  if (!first) return undefined;
  const { place, sources: [before] = [] } = first.start.options;
  if (place && canUndo) {
    const message = `"${named.workflowId}" is a child run, whose parent may have undone its work. Rerun "${place.address.rootId}".`;
    throw ApplicationFailure.nonRetryable(message, "invalid_input");
  }
  if (before && (!first.state.plan || first.state.error)) {
    // A run that never began has no place in the line.
    const from = named.from ?? (first.state.error ? undefined : before.from);
    const line = await findLine(context, earlierRuns, { ...before, from, restart: named.restart }, canUndo);
    return line && (canUndo ? line : { ...line, source: named });
  }

  let last = { ref: named as RunRef, run: first };
  let involvesUndo = canUndo || first.state.undone.size > 0;
  let next = await nextInLine(client, first);
  // A run finds itself in the line when it is planned again, after a crash or a reset.
  for (; next && next.ref.runId !== self.runId; next = await nextInLine(client, next.run)) {
    involvesUndo ||= next.run.state.undone.size > 0;
    last = next;
  }
  if (involvesUndo && last.run !== first && !last.run.state.closed) {
    const message = `"${last.ref.workflowId}" is another rerun of the same work, and is still running. Wait for it, or cancel it.`;
    throw ApplicationFailure.nonRetryable(message, "id_conflict");
  }
  const source = involvesUndo ? { ...named, ...last.ref, scope: last.run.start.scope } : named;
  return { source, join: async () => next !== undefined || mark(context, last.run) };
}

function markId({ start }: RunSnapshot): string {
  return `${WORKFLOW.rerun}:${start.origin}`;
}

async function nextInLine(client: Client, run: RunSnapshot): Promise<{ ref: RunRef; run: RunSnapshot } | undefined> {
  try {
    // Only `mark` writes this memo.
    const marked = (await client.workflow.getHandle(markId(run)).describe()).memo as Required<RunRef>;
    const ref = { ...marked, runId: (await resetSuccessor(client, marked)) ?? marked.runId };
    // Not from the worker's cache, as the run may still be going on.
    return { ref, run: await readSnapshot(client, ref) };
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

async function mark(context: Context, after: RunSnapshot): Promise<boolean> {
  const { workflowId, runId } = runOf(context);
  const start = { workflowId: markId(after), taskQueue: context.info.taskQueue, memo: { workflowId, runId } };
  try {
    await context.client.workflow.start(WORKFLOW.rerun, { ...start, workflowIdReusePolicy: "REJECT_DUPLICATE" });
    return true;
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    // A mark whose run has been deleted cannot be passed, or replaced.
    return (await nextInLine(context.client, after)) === undefined;
  }
}
