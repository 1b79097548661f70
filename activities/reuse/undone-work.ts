// What an undo means for later runs of the same work.
import { ApplicationFailure } from "@temporalio/activity";
import type { Client } from "@temporalio/client";
import { childPipelines } from "../../src/pipeline/children.js";
import type { Pipeline } from "../../src/pipeline/definition.js";
import { type Lineage, newLineage, stageIdentity } from "../../src/protocol/identity.js";
import type { Plan } from "../../src/protocol/plan.js";
import { stageOfStep } from "../../src/protocol/steps.js";
import { workOf } from "../../src/protocol/undo.js";
import type { RunRef } from "../../src/temporal/history-pages.js";
import type { RunSnapshot } from "../../src/temporal/snapshot.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import { runOf } from "../execution/outbox.js";
import type { StepContext, WorkerState } from "../worker-state.js";
import type { EarlierRuns } from "./earlier-runs.js";
import { type EarlierStage, earlierStages } from "./earlier-stages.js";

/** What each of some runs has undone, also before it was reset. */
export async function undoneBy(earlierRuns: EarlierRuns, client: Client, refs: RunRef[]): Promise<Set<string>[]> {
  const runsOf = async (ref: RunRef): Promise<RunSnapshot[]> => {
    const run = await earlierRuns.read(client, ref);
    return run ? [run, ...(await replacedRuns(earlierRuns, client, ref, run.start.origin))] : [];
  };
  return (await Promise.all(refs.map(runsOf))).flat().map(({ state }) => state.undone);
}

/** Gives a new key to each stage whose work under its present one has been undone. */
export function renewUndone(lineage: Lineage, plan: Plan, undone: Set<string>[]): Lineage {
  const renewed = { ...lineage, renewals: [...lineage.renewals] };
  const isUndone = (id: string): boolean => undone.some((works) => works.has(workOf(stageIdentity(renewed, id))));
  for (const { id } of plan.stages) while (isUndone(id)) renewed.renewals.push(id);
  return renewed;
}

/** A run that was terminated in an undo cannot say whether that stage's effect still stands. `from` settles it. */
export function refuseUnfinishedUndo(earlier: RunSnapshot | undefined, renewed: string[]): void {
  const stage = [...(earlier?.state.undoing ?? [])].map(stageOfStep).find((id) => !renewed.includes(id));
  if (stage === undefined) return;
  const message = `The earlier run ended while it was undoing "${stage}". Make sure that this has been taken back, and then rerun from "${stage}".`;
  throw ApplicationFailure.nonRetryable(message, "undo_unfinished");
}

/** Whether an earlier run did the stage under the key that it has now. If not, its result has been undone. */
export function hasSameKey({ execution }: StepContext, { run, stage }: EarlierStage): boolean {
  const [, , renewals] = stageIdentity(run.state.lineage ?? newLineage(run.start.origin), stage.plan.id);
  return renewals === execution.stageIdentity[2];
}

/** Whether the stage's effect belongs to a run that completed, which no later failure may take back. */
export async function standsInCompletedRun(context: StepContext): Promise<boolean> {
  for await (const earlier of earlierStages(context)) {
    const isDone = earlier.source.completed && earlier.stage.ended?.status === "completed";
    if (isDone && hasSameKey(context, earlier)) return true;
  }
  return false;
}

/** A reset keeps results and keys, so after an undo it would go on as if a refunded charge still stood. */
export async function refuseUndoneWork({ catalogue, earlierRuns }: WorkerState, execution: Execution): Promise<void> {
  const { context, args } = execution;
  const { workflowId, runId } = runOf(context);
  if (runId === args.origin || args.undo || !canUndo(catalogue.find(args.pipeline, args.version))) return;
  const replaced = await replacedRuns(earlierRuns, context.client, { workflowId, runId }, args.origin);
  if (replaced.every(({ state }) => state.undone.size === 0)) return;
  const message = "the run was reset after some of its stages had been undone. Rerun it, which does those again.";
  throw new AttemptFailure("reset_after_undo", message, { billed: false, abandoned: true });
}

/** The runs that resets have put this one in the place of. */
async function replacedRuns(
  earlierRuns: EarlierRuns,
  client: Client,
  { workflowId, runId }: RunRef,
  origin: string,
): Promise<RunSnapshot[]> {
  if (runId === undefined || runId === origin) return [];
  // Temporal's list may lag, so the first run is added to it.
  const runIds = new Set([origin]);
  for await (const listed of client.workflow.list({ query: `WorkflowId = ${JSON.stringify(workflowId)}` })) {
    if (listed.runId !== runId) runIds.add(listed.runId);
  }
  const runs = await Promise.all([...runIds].map((id) => earlierRuns.read(client, { workflowId, runId: id })));
  return runs.flatMap((run) => (run?.start.origin === origin ? run : []));
}

export function canUndo(pipeline: Pipeline | undefined): boolean {
  return [...(pipeline?.stages.values() ?? [])].some((stage) =>
    stage.kind === "task" ? stage.undo !== undefined : childPipelines(stage).some(canUndo),
  );
}
