// Times how soon a cancel or a terminate reaches the provider and the user's code.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Blow } from "./cluster.js";
import type { PaidResponse } from "./paid-responses.js";
import { broken, type Violation } from "./promises.js";
import type { Provider } from "./provider.js";
import type { Outcome } from "./seen-run.js";

const CANCEL_MS = 1_000;
export const TERMINATE_MS = 15_000;
/** What a stop may take beyond its promise before the check fails. The report gives the times themselves. */
export const SLACK_MS = 4_000;
/** For this long after a blow, work may still be waiting for its take-over or for a connection. */
export const AFTERMATH_MS = 10_000;

export interface TimedStop {
  jobId: string;
  calm?: boolean;
  what: "a cancel at the provider" | "a cancel in code" | "a terminate at the provider";
  /** Infinite if it never came. */
  ms: number;
}

/** The stops of a job's first run that no blow got in the way of. */
export function timeStops(
  { job, runs: [{ stop, stoppedAt }] }: Outcome,
  { paid, provider, blows, dir }: { paid: PaidResponse[]; provider: Provider; blows: Blow[]; dir: string },
): TimedStop[] {
  if (stoppedAt === undefined) return [];
  const timed = (what: TimedStop["what"], times: number[]): TimedStop => ({
    jobId: job.id,
    calm: job.calm,
    what,
    ms: Math.min(...times.filter((at) => at >= stoppedAt)) - stoppedAt,
  });
  const near = (forMs: number) =>
    blows.filter(({ kind, from, to }) => kind !== "cut" && from < stoppedAt + forMs && stoppedAt < to + AFTERMATH_MS);
  // Any worker may be the one that has to pass a cancel on.
  if (stop !== "terminate" && near(CANCEL_MS + SLACK_MS).length > 0) return [];

  const waiting = join(dir, `${job.id}.waiting`);
  if (existsSync(waiting)) return [timed("a cancel in code", readFileSync(waiting, "utf8").split("\n").map(Number))];
  const held = new Set(provider.heldFor(job.id).map(({ id }) => id));
  return paid.flatMap(({ id, saved, idSentAt, worker }) => {
    if (!held.has(id) || !saved || idSentAt > stoppedAt) return [];
    const cancels = provider.sim.requests.filter(({ kind, responseId }) => kind === "cancel" && responseId === id);
    const times = cancels.map(({ at }) => at);
    if (times.some((at) => at < stoppedAt)) return [];
    if (stop !== "terminate") return [timed("a cancel at the provider", times)];
    const readers = [
      worker,
      ...provider.accesses.filter(({ responseId }) => responseId === id).map(({ caller }) => caller),
    ];
    const isHit = near(TERMINATE_MS).some(({ workers }) => workers.some((name) => readers.includes(name)));
    return isHit ? [] : [timed("a terminate at the provider", times)];
  });
}

/** In the storm a stop must only arrive. Afterwards the median of each kind must be prompt. */
export function checkStops(stops: TimedStop[]): Violation[] {
  const lost = stops.filter(({ ms }) => !Number.isFinite(ms));
  const slow = summariseStops(stops).filter(
    ({ what, calm, median }) => calm && median > (what.includes("terminate") ? TERMINATE_MS : CANCEL_MS) + SLACK_MS,
  );
  return [
    ...lost.flatMap(({ jobId, what }) => broken("promptly", jobId, [`${what} never came`])),
    ...slow.flatMap(({ what, median }) => broken("promptly", what, [`it took ${median} ms`])),
  ];
}

export function summariseStops(stops: TimedStop[]) {
  return [...new Set(stops.map(({ what }) => what))].sort().flatMap((what) =>
    [true, undefined].flatMap((calm) => {
      const times = stops.filter((stop) => stop.what === what && stop.calm === calm).map(({ ms }) => Math.round(ms));
      times.sort((a, b) => a - b);
      return times.length > 0
        ? { what, calm, count: times.length, median: times[times.length >> 1], most: times.at(-1) }
        : [];
    }),
  );
}
