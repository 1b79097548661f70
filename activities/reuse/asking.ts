import type { Asking } from "../../src/protocol/facts.js";
import { descendantId, type RunAddress } from "../../src/protocol/identity.js";
import { stageOfStep } from "../../src/protocol/steps.js";
import type { RunRef } from "../../src/temporal/history-pages.js";
import { digestOf } from "../execution/digest.js";
import { runOf } from "../execution/outbox.js";
import type { StepContext } from "../worker-state.js";

/** Past this many runs under one id, the stage is taken to have asked in one of them. */
const MAX_RUNS_READ = 20;

/**
 * Names one asking of a question. The id is a hash of the question, the stage's needs, and the step and Temporal run
 * that ask, so no other asking can have it. Format 1 names an approval by its position, and gets nothing from here.
 */
export async function newAsking(context: StepContext, question: unknown): Promise<Asking | undefined> {
  const { execution, needsDigest } = context;
  const { format = 1, step, address } = execution.args;
  if (format === 1 || !address) return undefined;
  const hash = digestOf([runOf(execution.context).runId, step, needsDigest, question]);
  // If it cannot be found out, the stage's bare name is refused, and the id still works.
  const askedBefore = await hasAskedBefore(context, address).catch(() => true);
  return { approvalId: `${stageOfStep(step)}#${hash.slice(0, 10)}`, askedBefore: askedBefore || undefined };
}

/** Whether this stage asked anything in a run that had the same run id before: one that failed, or was reset. */
async function hasAskedBefore({ worker, execution }: StepContext, address: RunAddress): Promise<boolean> {
  const { context, args } = execution;
  const self = runOf(context);
  const read = (ref: RunRef) => worker.earlierRuns.read(context.client, ref);
  /** Temporal's list may lag, so the runs that are known by other means are added to it. */
  const runsOf = async (workflowId: string, known?: string): Promise<RunRef[]> => {
    const runIds = new Set(known === undefined ? [] : [known]);
    for await (const { runId } of context.client.workflow.list({
      query: `WorkflowId = ${JSON.stringify(workflowId)}`,
    })) {
      if (runIds.add(runId).size > MAX_RUNS_READ) throw new Error("Too many runs have had this id.");
    }
    return [...runIds].map((runId) => ({ workflowId, runId }));
  };

  const roots = (await runsOf(address.rootId, address.previousRunId)).filter(
    ({ runId }) => runId !== address.rootRunId,
  );
  const candidates: RunRef[] = [{ workflowId: self.workflowId, runId: args.origin }];
  for (const root of roots) {
    const earlier = address.labels.length > 0 ? await read(root) : undefined;
    if (!earlier) candidates.push(root);
    else {
      const workflowId = descendantId(earlier.start.scope, address.labels, earlier.state.plan?.format ?? 1);
      candidates.push(...(workflowId === self.workflowId ? await runsOf(workflowId) : [{ workflowId }]));
    }
  }
  for (const candidate of candidates.filter(({ runId }) => runId !== self.runId)) {
    const stage = (await read(candidate))?.state.stages.get(stageOfStep(args.step));
    if (stage?.firstApprovalId !== undefined) return true;
  }
  return false;
}
