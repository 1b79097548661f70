import { ApplicationFailure, type Context } from "@temporalio/activity";
import { heartbeatDetailsOf, updateHeartbeatDetails } from "./heartbeat-details.js";

/** Thrown to put a step back on the task queue for any worker to take, at no cost in attempts. */
export class Requeue extends Error {
  constructor(
    readonly code: string,
    message: string,
    /** `patienceMs`: the step fails for good once it has been requeued for this long. Without it there is no limit. */
    readonly options: { delayMs?: number; patienceMs?: number } = {},
  ) {
    super(message);
  }
}

/** Enough that one worker among several is not missed by chance, however slowly the server retries. */
const MIN_REQUEUES = 8;
/** After this long, a requeue for the same reason begins a new wait. */
const STREAK_GAP_MS = 120_000;

/** How many executions have died, or timed out, without saying so since the last reported failure. */
export function crashesBefore(context: Context): number {
  const { ended = 0, crashes = 0 } = heartbeatDetailsOf(context);
  return crashes + Math.max(0, context.info.attempt - 1 - ended);
}

/** How often in a row, and for how long, the step has been requeued for this reason. */
export function requeueStreak(context: Context, code: string): { count: number; waitedMs: number } {
  const { requeued } = heartbeatDetailsOf(context);
  const goesOn = requeued?.code === code && Date.now() - requeued.lastAt < STREAK_GAP_MS;
  return goesOn ? { count: requeued.count, waitedMs: Date.now() - requeued.since } : { count: 0, waitedMs: 0 };
}

/** True once, when a step has been requeued often enough for watchers to be told. */
export function justBeganWaiting(context: Context, code: string): boolean {
  return requeueStreak(context, code).count === MIN_REQUEUES;
}

/** The failure that makes Temporal carry out a requeue. */
export function requeueFailure(context: Context, { code, message, options }: Requeue): ApplicationFailure {
  const { count, waitedMs } = requeueStreak(context, code);
  if (count >= MIN_REQUEUES && waitedMs > (options.patienceMs ?? Number.POSITIVE_INFINITY)) {
    return ApplicationFailure.nonRetryable(message, code);
  }
  const now = Date.now();
  context.heartbeat(
    updateHeartbeatDetails(context, {
      ended: context.info.attempt,
      crashes: crashesBefore(context),
      requeued: { code, count: count + 1, since: now - waitedMs, lastAt: now },
    }),
  );
  const nextRetryDelay = options.delayMs ?? Math.round(Math.min(5_000, 100 + waitedMs / 20));
  return ApplicationFailure.create({ message, type: code, nextRetryDelay, category: "BENIGN" });
}
