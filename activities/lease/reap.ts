import { CompleteAsyncError, Context } from "@temporalio/activity";
import pMap from "p-map";
import { abortable, isNotFound, retryWhileUnavailable } from "../../src/temporal/retries.js";
import { encodeDetails } from "../execution/heartbeat-details.js";
import { runOf } from "../execution/outbox.js";
import type { WorkerState } from "../worker-state.js";
import type { LeasedCall } from "./lease.js";

const CALLS_AT_ONCE = 25;
const HEARTBEAT_MS = 500;

const WORKER_LOST = {
  message: "The lease of its worker lapsed.",
  applicationFailureInfo: { type: "worker_lost", nextRetryDelay: { nanos: 1_000_000 } },
};

/**
 * The activity of a lease. Its first execution only leaves it open. Any later one means that the lease has lapsed, and
 * fails each call that was on it, so that Temporal gives those to live workers at once.
 */
export async function reapLease({ leases }: WorkerState, firstCalls: LeasedCall[]): Promise<void> {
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
