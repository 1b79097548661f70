import { setTimeout as sleep } from "node:timers/promises";
import { now } from "../harness/answers.mjs";
import { ALL_CONTENDERS } from "../harness/contenders.js";
import { type Deployment, withDeployment } from "../harness/deployment.js";
import { percentile } from "../harness/waiting.js";
import { TIME_LOST, TOKENS_PAID } from "./crash.js";
import { answerOf, CROWD_CHUNK_MS, type Figures, type Row } from "./row.js";

export const WORST_TIME_LOST = "time lost by the worst run (s)";

/**
 * Runs start evenly over the length of one answer. The worker is killed when the last has its first chunk, so it dies
 * with calls of every age, and a loaded standby then starts to serve. Runs that had ended by then are left out.
 */
async function crash({ client, simulator, worker, loadWorker }: Deployment, count: number, seconds: number) {
  const standby = await loadWorker();
  const asks = Array.from({ length: count }, (_, index) => answerOf(`loaded-${index}`, seconds, CROWD_CHUNK_MS));
  const running = asks.map(async (ask, index) => {
    await sleep((index * seconds * 1_000) / count);
    return { ask, ...(await client.call("run", "unwatched", ask)) };
  });
  const kill = async (): Promise<number> => {
    await simulator.call("untilChunk", `loaded-${count - 1}`, 1);
    const at = now();
    await Promise.all([worker.kill(), standby.call("serve")]);
    return at;
  };
  const [runs, killedAt] = await Promise.all([Promise.all(running), kill()]);

  const struck = runs.filter(({ endedAt }) => endedAt > killedAt);
  const lost = struck.map(({ ms }) => ms / 1_000 - seconds);
  const bills = await Promise.all(struck.map(({ ask }) => simulator.call("bill", ask.tag)));
  const paid = bills.flat().reduce((sum, { tokens }) => sum + tokens, 0);
  return {
    [TIME_LOST]: percentile(lost, 0.5),
    [WORST_TIME_LOST]: percentile(lost, 1),
    [TOKENS_PAID]: paid / struck.reduce((sum, { ask }) => sum + ask.chunks, 0),
    "runs in flight at the kill": struck.length,
    "calls paid for again": bills.filter((responses) => responses.length > 1).length,
    // Any at all would mean that the contender's timeouts are too tight for this load.
    "of those, sent again before the kill": bills.filter(([, again]) => (again?.chunkTimes[0] ?? killedAt) < killedAt)
      .length,
  } satisfies Figures;
}

export const loadedCrash: Row = {
  contenders: ALL_CONTENDERS,
  measure: (contender, quick) =>
    withDeployment(contender, (on) => (quick ? crash(on, 12, 3) : crash(on, 200, 20)), { asInProduction: true }),
};
