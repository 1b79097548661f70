// A model round keeps its own `scheduleToCloseTimeout`, because Temporal's clock cannot be stopped while it waits in line.
import type { Context } from "@temporalio/activity";
import { type HeartbeatDetails, heartbeatDetailsOf, updateHeartbeatDetails } from "./heartbeat-details.js";

/** Most calls do not wait, and their heartbeats need say nothing of it. */
const NEGLIGIBLE_MS = 20;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** It stays true from one execution to the next, when a call is put back on the task queue or refused. */
export function isInLine(context: Context): boolean {
  return heartbeatDetailsOf(context).line?.since !== undefined;
}

export function refusalsSoFar(context: Context): number {
  return heartbeatDetailsOf(context).line?.refusals ?? 0;
}

export function enterLine(context: Context): void {
  const { line } = heartbeatDetailsOf(context);
  updateHeartbeatDetails(context, { line: { ...line, since: line?.since ?? Date.now() } });
}

export function leaveLine(context: Context): void {
  const { refusals } = heartbeatDetailsOf(context).line ?? {};
  const waitedMs = msInLine(context);
  updateHeartbeatDetails(context, { line: refusals || waitedMs > NEGLIGIBLE_MS ? { waitedMs, refusals } : undefined });
}

/** What a failed attempt hands on to the next. */
export function lineAfterFailure(context: Context, backInLine: boolean | undefined): HeartbeatDetails["line"] {
  const { line } = heartbeatDetailsOf(context);
  return backInLine ? { ...line, since: Date.now(), refusals: refusalsSoFar(context) + 1 } : line;
}

export function timeLeftMs(context: Context, scheduleToCloseMs: number): number {
  return context.info.scheduledTimestampMs + scheduleToCloseMs + msInLine(context) - Date.now();
}

/** Calls `expire` when the step's time is up, at once if it is already. */
export function whenTimeIsUp(context: Context, scheduleToCloseMs: number, expire: () => void): Disposable {
  let timer: NodeJS.Timeout | undefined;
  function check(): void {
    const leftMs = timeLeftMs(context, scheduleToCloseMs);
    if (leftMs <= 0) expire();
    else timer = setTimeout(check, Math.min(Math.max(leftMs, NEGLIGIBLE_MS), LONGEST_TIMER_MS));
  }
  check();
  return { [Symbol.dispose]: () => clearTimeout(timer) };
}

function msInLine(context: Context): number {
  const { waitedMs = 0, since } = heartbeatDetailsOf(context).line ?? {};
  return waitedMs + (since === undefined ? 0 : Math.max(0, Date.now() - since));
}
