import { scheduleActivity } from "@temporalio/workflow";
import { LEASE_LIFE_MS, LEASE_TIMEOUT_MS } from "../../src/protocol/limits.js";
import { ACTIVITY } from "../../src/protocol/wire.js";

/** The workflow of a worker's lease. It ends when its owner completes the activity, or another worker has reaped it. */
export async function runLease(args: unknown): Promise<void> {
  await scheduleActivity(ACTIVITY.lease, [args], {
    activityId: ACTIVITY.lease,
    startToCloseTimeout: LEASE_LIFE_MS,
    heartbeatTimeout: LEASE_TIMEOUT_MS,
    retry: { initialInterval: 1, maximumInterval: 1_000 },
  });
}
