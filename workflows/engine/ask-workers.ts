import {
  type ActivityOptions,
  ApplicationFailure,
  isCancellation,
  scheduleActivity,
  scheduleLocalActivity,
} from "@temporalio/workflow";
import { toStepFailure } from "./failures.js";

/** Asks the worker at hand, which answers `null` if it cannot say, and then any worker of the queue. */
export async function askWorkers<Answer>(
  activity: string,
  args: unknown,
  patience: ActivityOptions["scheduleToCloseTimeout"] = "1d",
): Promise<Answer> {
  const options = { startToCloseTimeout: "1m", retry: { initialInterval: 100, maximumInterval: 1_000 } } as const;
  try {
    return (
      (await scheduleLocalActivity<Answer | null>(activity, [args], { ...options, scheduleToCloseTimeout: "5m" })) ??
      (await scheduleActivity<Answer>(activity, [args], {
        ...options,
        activityId: activity,
        scheduleToCloseTimeout: patience,
      }))
    );
  } catch (error) {
    if (isCancellation(error)) throw error;
    const { failure } = toStepFailure(error);
    throw ApplicationFailure.nonRetryable(failure.message, failure.code);
  }
}
