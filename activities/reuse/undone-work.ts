// What an undo means for later runs of the same work.
import type { Pipeline } from "../../src/pipeline/definition.js";
import { type Lineage, newLineage, stageIdentity } from "../../src/protocol/identity.js";
import type { Plan } from "../../src/protocol/plan.js";
import { workOf } from "../../src/protocol/undo.js";
import type { RunSnapshot } from "../../src/temporal/snapshot.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import { runOf } from "../execution/outbox.js";
import type { StepContext, WorkerState } from "../worker-state.js";
import { type EarlierStage, earlierStages } from "./earlier-stages.js";

/** Gives a new key to each stage whose work under its present one has been undone by one of these runs. */
export function renewUndone(lineage: Lineage, plan: Plan, runs: (RunSnapshot | undefined)[]): Lineage {
  const renewed = { ...lineage, renewals: [...lineage.renewals] };
  const isUndone = (id: string): boolean =>
    runs.some((run) => run?.state.undone.has(workOf(stageIdentity(renewed, id))));
  for (const { id } of plan.stages) while (isUndone(id)) renewed.renewals.push(id);
  return renewed;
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
  // Temporal's list may lag, so the first run is added to it.
  const runIds = new Set([args.origin]);
  const query = `WorkflowId = ${JSON.stringify(workflowId)}`;
  for await (const listed of context.client.workflow.list({ query }))
    if (listed.runId !== runId) runIds.add(listed.runId);
  for (const id of runIds) {
    const earlier = await earlierRuns.read(context.client, { workflowId, runId: id });
    if (earlier?.start.origin !== args.origin || earlier.state.undone.size === 0) continue;
    const message = `the run was reset after some of its stages had been undone. Rerun the run that undid them (${id}).`;
    throw new AttemptFailure("reset_after_undo", message, { billed: false, abandoned: true });
  }
}

function canUndo(pipeline: Pipeline | undefined): boolean {
  return [...(pipeline?.stages.values() ?? [])].some((stage) =>
    stage.kind === "child" ? canUndo(stage.pipeline) : stage.kind === "task" && stage.undo !== undefined,
  );
}
