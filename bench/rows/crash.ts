import { setTimeout as sleep } from "node:timers/promises";
import { now } from "../harness/answers.mjs";
import { ALL_CONTENDERS, type Contender } from "../harness/contenders.js";
import type { Arrival, Deployment, RunOptions } from "../harness/deployment.js";
import { withQuietDeployment } from "../harness/side-by-side.js";
import { percentile } from "../harness/waiting.js";
import { answerOf, type Figures, type Row } from "./row.js";

export const TIME_LOST = "time lost (s)";
export const TOKENS_PAID = "output tokens paid for (× the answer)";
const REACHED = "from the kill until attached or sent again (s)";

/** Seconds from the 80% mark. They fall on different phases of a heartbeat, whether it comes every 0.4, 0.5 or 1 s. */
const KILL_OFFSETS = [-0.6, -0.3, 0, 0.3, 0.6];
const QUICK_KILL_OFFSETS = [-0.3, 0.3];
/** Five overlapping answers at this pace are as much work as one at the usual pace. */
const OVERLAPPING_CHUNK_MS = 100;
/** Overlapping runs start this far apart, so that their kills do not coincide. */
const STAGGER_MS = 1_000;

interface Crash extends RunOptions {
  seconds: number;
  chunkMs?: number;
  /** How many seconds of the answer are made before the kill. The first chunk always is. */
  killAfter: number;
}

function aroundTheMark(seconds: number, quick: boolean, options: Partial<Crash>): Crash[] {
  const length = quick ? 3 : seconds;
  const offsets = quick ? QUICK_KILL_OFFSETS : KILL_OFFSETS;
  return offsets.map((offset) => ({ ...options, seconds: length, killAfter: length * 0.8 + offset }));
}

function longestPause(arrivals: Arrival[], since: number): number {
  return Math.max(...arrivals.map(({ at }, index) => (at < since ? 0 : at - (arrivals[index - 1]?.at ?? at))));
}

/**
 * One worker takes the call, and a standby that is already loaded starts to serve at the first chunk. The first worker
 * then gets SIGKILL. Time lost is from start to result, less the answer's length.
 */
async function crash({ client, simulator, worker }: Deployment, standby: Deployment["worker"], plan: Crash) {
  const { seconds, chunkMs, killAfter, ...options } = plan;
  const ask = answerOf(crypto.randomUUID(), seconds, chunkMs);
  const kill = async (): Promise<number> => {
    await simulator.call("untilChunk", ask.tag, Math.max(1, Math.round((ask.chunks * killAfter) / seconds)));
    const at = now();
    await worker.kill();
    return at;
  };
  const [{ ms, watchers }, killedAt] = await Promise.all([
    client.call("run", "answer", ask, options),
    kill(),
    simulator.call("untilChunk", ask.tag, 1).then(() => standby.call("serve")),
  ]);
  const tokens = (await simulator.call("bill", ask.tag)).reduce((sum, entry) => sum + entry.tokens, 0);
  const [reachedAt] = await simulator.call("reachedSince", ask.tag, killedAt);
  if (reachedAt === undefined) throw new Error("The call ended before its worker was killed.");
  const [seen] = watchers;
  const different = new Set(seen?.map(({ position }) => position)).size;
  return {
    [TIME_LOST]: ms / 1_000 - seconds,
    [TOKENS_PAID]: tokens / ask.chunks,
    [REACHED]: (reachedAt - killedAt) / 1_000,
    ...(seen && {
      "watcher's longest pause after the kill (ms)": longestPause(seen, killedAt),
      "chunks the watcher got twice": seen.length - different,
      "chunks the watcher never got": ask.chunks - different,
    }),
  } satisfies Figures;
}

/** Crashes one after another in one deployment. Each standby is the next to be killed. */
function inTurn(contender: Contender, plans: Crash[], delayMs = 0): Promise<Figures[]> {
  return withQuietDeployment(contender, plans.length, async (deployment, standbys) => {
    await sleep(delayMs);
    const runs: Figures[] = [];
    let { worker } = deployment;
    for (const [index, standby] of standbys.entries()) {
      // There is one standby for each plan.
      runs.push(await crash({ ...deployment, worker }, standby, plans[index] as Crash));
      worker = standby;
    }
    return runs;
  });
}

function medians(runs: Figures[]): Figures {
  const valuesOf = (label: string): number[] => runs.flatMap((run) => run[label] ?? []);
  return Object.fromEntries(Object.keys(runs[0] ?? {}).map((label) => [label, percentile(valuesOf(label), 0.5)]));
}

/** Only Restage has `live` runs. The others that can be watched always relay their text. */
export const shortCrash: Row = {
  contenders: ALL_CONTENDERS,
  atOnce: ALL_CONTENDERS.length,
  async measure(contender, quick) {
    const usual = aroundTheMark(10, quick, { watchers: 1 });
    const live = contender === "restage" ? aroundTheMark(10, quick, { watchers: 1, live: true }) : [];
    const runs = await inTurn(contender, [...usual, ...live]);
    const ofLive = medians(runs.slice(usual.length));
    return {
      ...medians(runs.slice(0, usual.length)),
      "time lost by a `live` run (s)": ofLive[TIME_LOST],
      "a `live` run, from the kill until attached again (s)": ofLive[REACHED],
    };
  },
};

/** The five runs overlap, each in a deployment of its own. */
export const longCrash: Row = {
  contenders: ALL_CONTENDERS,
  atOnce: 2,
  async measure(contender, quick) {
    const plans = aroundTheMark(60, quick, { watchers: 1, chunkMs: OVERLAPPING_CHUNK_MS });
    const runs = await Promise.all(plans.map((plan, index) => inTurn(contender, [plan], index * STAGGER_MS)));
    return medians(runs.flat());
  },
};

/** No one watches, as a watcher that opened the provider's stream after the kill would be taken for the standby. */
export const youngCrash: Row = {
  contenders: ALL_CONTENDERS,
  atOnce: ALL_CONTENDERS.length,
  async measure(contender, quick) {
    const plans = aroundTheMark(3, quick, {}).map((plan) => ({ ...plan, killAfter: 0 }));
    return { [REACHED]: medians(await inTurn(contender, plans))[REACHED] };
  },
};
