import {
  ApplicationFailure,
  isCancellation,
  scheduleActivity,
  scheduleLocalActivity,
  workflowInfo,
} from "@temporalio/workflow";
import type { Planned } from "../../src/protocol/facts.js";
import { ACTIVITY, type PipelineDescription, type PlanArgs, type RunOptions } from "../../src/protocol/wire.js";
import { toStepFailure } from "./failures.js";

/** Asks the worker at hand, which answers `null` if it lacks the pipeline, and then any worker of the queue. */
async function askWorkers<Answer>(activity: string, args: PlanArgs): Promise<Answer> {
  const options = { startToCloseTimeout: "1m", retry: { initialInterval: 100, maximumInterval: 1_000 } } as const;
  try {
    return (
      (await scheduleLocalActivity<Answer | null>(activity, [args], { ...options, scheduleToCloseTimeout: "5m" })) ??
      (await scheduleActivity<Answer>(activity, [args], {
        ...options,
        activityId: activity,
        scheduleToCloseTimeout: "1d",
      }))
    );
  } catch (error) {
    if (isCancellation(error)) throw error;
    const { failure } = toStepFailure(error);
    throw ApplicationFailure.nonRetryable(failure.message, failure.code);
  }
}

export function planRun(input: unknown, options: RunOptions): Promise<Planned> {
  const { workflowType, attempt, cronSchedule, firstExecutionRunId, originalExecutionRunId } = workflowInfo();
  // Temporal's own retry of a workflow does the same work again. Each run of a cron schedule is new work.
  const origin = attempt > 1 && !cronSchedule ? firstExecutionRunId : originalExecutionRunId;
  return askWorkers(ACTIVITY.plan, { pipeline: workflowType, input, options, origin });
}

export function describePipeline(pipeline: string, options: RunOptions, event: unknown): Promise<PipelineDescription> {
  return askWorkers(ACTIVITY.describe, { pipeline, input: event ?? null, options });
}
