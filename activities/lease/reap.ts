import { setTimeout as sleep } from "node:timers/promises";
import { CompleteAsyncError, Context } from "@temporalio/activity";
import { tsToMs } from "@temporalio/common/time";
import pMap from "p-map";
import { abortable, isNotFound, retryWhileUnavailable } from "../../src/temporal/retries.js";
import { encodeDetails } from "../execution/heartbeat-details.js";
import { runOf } from "../execution/outbox.js";
import type { WorkerState } from "../worker-state.js";
import type { LeaseArgs, LeasedCall } from "./lease.js";

const CALLS_AT_ONCE = 25;
const HEARTBEAT_MS = 500;
/** A live worker heartbeats a call that it takes over well within this time. */
const SWALLOWED_MS = 600;
/** More than a worker has polls open. */
const MAX_SWALLOWS = 5;

const WORKER_LOST = {
  message: "The lease of its worker lapsed.",
  applicationFailureInfo: { type: "worker_lost", nextRetryDelay: { nanos: 1_000_000 } },
};

/**
 * The activity of a lease. Its first execution only leaves it open. Any later one means that the lease has lapsed, and
 * fails each call that was on it, so that Temporal gives those to live workers at once.
 */
export async function reapLease({ leases }: WorkerState, { owner, calls: firstCalls }: LeaseArgs): Promise<void> {
  const context = Context.current();
  const own = leases.own(runOf(context).workflowId);
  if (context.info.attempt === 1) {
    own?.started();
    throw new CompleteAsyncError();
  }
  // This worker is evidently alive, and moves its calls to a new lease.
  if (own) return own.close();

  const calls: LeasedCall[] = context.info.heartbeatDetails ?? firstCalls;
  // If this worker dies too, the next finds the same calls. Failing one twice does nothing, as its token is spent.
  const heartbeats = setInterval(() => context.heartbeat(calls), HEARTBEAT_MS);
  try {
    await pMap(calls, (call) => failCall(context, call), { concurrency: CALLS_AT_ONCE });
    await freeSwallowedCalls(context, owner, calls.slice(0, CALLS_AT_ONCE));
  } finally {
    clearInterval(heartbeats);
  }
}

async function failCall({ client }: Context, call: LeasedCall): Promise<void> {
  // The SDK's own `activity.fail` takes no heartbeat details.
  const request = {
    namespace: client.options.namespace,
    taskToken: Buffer.from(call.token, "base64"),
    failure: WORKER_LOST,
    lastHeartbeatDetails: call.details && (await encodeDetails(client, call, call.details)),
  };
  try {
    await retryWhileUnavailable(() =>
      abortable(client, undefined, () => client.workflowService.respondActivityTaskFailed(request)),
    );
  } catch (error) {
    // The call has ended, or its run has.
    if (!isNotFound(error)) throw error;
  }
}

/**
 * A worker that is paused, or whose machine has vanished, leaves its polls open, and Temporal hands some of the failed
 * calls straight back to it. They are among the first that were failed, and would wait for their own heartbeat timeout.
 */
async function freeSwallowedCalls({ client }: Context, owner: string, first: LeasedCall[]): Promise<void> {
  const { namespace } = client.options;
  const freeIfSwallowed = async (call: LeasedCall): Promise<LeasedCall[]> => {
    const { workflowId, activityId } = call;
    const { runId, raw } = await client.workflow.getHandle(workflowId).describe();
    const pending = raw.pendingActivities?.find((activity) => activity.activityId === activityId);
    if (!pending?.lastStartedTime || pending.lastWorkerIdentity !== owner) return [];
    const startedAt = tsToMs(pending.lastStartedTime);
    if (pending.lastHeartbeatTime && tsToMs(pending.lastHeartbeatTime) > startedAt) return [];
    const request = { namespace, workflowId, runId, activityId, failure: WORKER_LOST };
    if (Date.now() - startedAt > SWALLOWED_MS) await client.workflowService.respondActivityTaskFailedById(request);
    return [call];
  };
  for (let suspects = first, round = 0; suspects.length > 0 && round < MAX_SWALLOWS; round++) {
    await sleep(SWALLOWED_MS + 100);
    // This only saves time, so a call that cannot be looked at is left to its own timeout.
    suspects = (await Promise.all(suspects.map((call) => freeIfSwallowed(call).catch(() => [])))).flat();
  }
}
