import { ApplicationFailure, type Context } from "@temporalio/activity";

/** An activity's heartbeat details: what one execution leaves for the next without writing to history. */
export interface Baton {
  /** The last Temporal attempt up to which every execution ended knowingly. A crash leaves it behind. */
  clean?: number;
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

/** Whether an earlier execution died, or timed out, without saying so. */
export function followsCrash(context: Context): boolean {
  return context.info.attempt > (batonOf(context).clean ?? 0) + 1;
}

/** The failure that offers the work to the other workers, at no cost in attempts. */
export function passOn(context: Context, { code, message, delayMs, patienceMs }: Pass): ApplicationFailure {
  const { clean, passes = 0, since = Date.now() } = batonOf(context);
  const waited = Date.now() - since;
  if (patienceMs !== undefined && passes >= MIN_PASSES && waited > patienceMs) {
    return ApplicationFailure.nonRetryable(message, code);
  }
  context.heartbeat({
    clean: followsCrash(context) ? clean : context.info.attempt,
    ...(patienceMs !== undefined && { passes: passes + 1, since }),
  } satisfies Baton);
  const nextRetryDelay = delayMs ?? Math.round(Math.min(5_000, 100 + waited / 20));
  return ApplicationFailure.create({ message, type: code, nextRetryDelay, category: "BENIGN" });
}

/** True once, when passing on has gone on long enough for watchers to be told. */
export function justBeganWaiting(context: Context): boolean {
  return batonOf(context).passes === MIN_PASSES;
}
