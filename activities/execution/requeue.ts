import { ApplicationFailure, type Context } from "@temporalio/activity";

/** An activity's heartbeat details: what one execution leaves for the next without writing to history. */
export interface Baton {
  /** The last Temporal attempt that ended knowingly, and the crashes before it that no failure has accounted for. */
  ended?: number;
  crashes?: number;
  /** The last execution found too many calls waiting for their models. */
  queued?: boolean;
  /** How often in a row the work has been passed on, and since when. */
  passes?: number;
  since?: number;
}

export interface Pass {
  code: string;
  message: string;
  delayMs?: number;
  /** The activity fails for good once it has been passed on for this long. Without it there is no limit. */
  patienceMs?: number;
}

/** Enough that one worker among several is not missed by chance, however slowly the server retries. */
const MIN_PASSES = 8;

export function batonOf({ info }: Context): Baton {
  return info.heartbeatDetails ?? {};
}

/** How many executions have died, or timed out, without saying so since the last reported failure. */
export function crashesBefore(context: Context): number {
  const { ended = 0, crashes = 0 } = batonOf(context);
  return crashes + Math.max(0, context.info.attempt - 1 - ended);
}

/** The failure that offers the work to the other workers, at no cost in attempts. */
export function passOn(context: Context, { code, message, delayMs, patienceMs }: Pass): ApplicationFailure {
  const { passes = 0, since = Date.now() } = batonOf(context);
  const waited = Date.now() - since;
  if (patienceMs !== undefined && passes >= MIN_PASSES && waited > patienceMs) {
    return ApplicationFailure.nonRetryable(message, code);
  }
  context.heartbeat({
    ended: context.info.attempt,
    crashes: crashesBefore(context),
    queued: code === "queued",
    ...(patienceMs !== undefined && { passes: passes + 1, since }),
  } satisfies Baton);
  const nextRetryDelay = delayMs ?? Math.round(Math.min(5_000, 100 + waited / 20));
  return ApplicationFailure.create({ message, type: code, nextRetryDelay, category: "BENIGN" });
}

/** True once, when passing on has gone on long enough for watchers to be told. */
export function justBeganWaiting(context: Context): boolean {
  return batonOf(context).passes === MIN_PASSES;
}
