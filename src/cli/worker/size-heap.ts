// V8 sizes its heap for a machine of its own, in both of a worker's threads. These settings are for a process that
// Restage owns: the library never makes them.
import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** The young generation is two spaces of this size. By default each may grow to 64 MB. */
const SEMI_SPACE_MB = 8;
/** How much the old generation may grow between two collections. V8 allows up to 300%. */
const OLD_GROWTH_PERCENT = 20;

/** Whether the user gave Node a flag that matches. V8 takes `_` for `-`. */
function isGiven(flag: RegExp): boolean {
  return flag.test([process.env.NODE_OPTIONS, ...process.execArgv].join(" ").replaceAll("_", "-"));
}

/**
 * A thread's limit is fixed when it starts, which for this one is past. But V8 reads the growth factor each time, so
 * growth is turned off at or above the limit, and on again once an idle process has shrunk.
 */
function limitThisThread(): void {
  let factor: number | undefined;
  const adjust = (): void => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
    // Below the limit the two spaces together are at most the size of one at the limit.
    const wanted = (young?.space_size ?? 0) > SEMI_SPACE_MB * 2 ** 20 ? 1 : 2;
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${wanted}`);
    factor = wanted;
  };
  adjust();
  new PerformanceObserver(adjust).observe({ type: "gc" });
}

/** Keeps garbage from piling up, and sets no limit on live data. Call it before the workflow thread starts. */
export function sizeHeap(): void {
  if (!isGiven(/--heap-growing-percent/)) setFlagsFromString(`--heap-growing-percent=${OLD_GROWTH_PERCENT}`);
  if (isGiven(/semi-space|--max-heap-size/)) return;
  // All threads share the growth factor, so later ones start at their full size.
  setFlagsFromString(`--min-semi-space-size=${SEMI_SPACE_MB}`);
  setFlagsFromString(`--max-semi-space-size=${SEMI_SPACE_MB}`);
  limitThisThread();
}
