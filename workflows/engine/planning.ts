import { workflowInfo } from "@temporalio/workflow";
import type { Planned } from "../../src/protocol/facts.js";
import { ACTIVITY, type PipelineDescription, type PlanArgs, type RunOptions } from "../../src/protocol/wire.js";
import { askWorkers } from "./ask-workers.js";

export function planRun(input: unknown, options: RunOptions): Promise<Planned> {
  const { workflowType, attempt, cronSchedule, firstExecutionRunId, originalExecutionRunId } = workflowInfo();
  // Temporal's own retry of a workflow does the same work again. Each run of a cron schedule is new work.
  const origin = attempt > 1 && !cronSchedule ? firstExecutionRunId : originalExecutionRunId;
  return askWorkers(ACTIVITY.plan, { pipeline: workflowType, input, options, origin } satisfies PlanArgs);
}

export function describePipeline(pipeline: string, options: RunOptions, event: unknown): Promise<PipelineDescription> {
  return askWorkers(ACTIVITY.describe, { pipeline, input: event ?? null, options } satisfies PlanArgs);
}
