import { setTimeout as sleep } from "node:timers/promises";
import { now } from "../harness/answers.mjs";
import { ALL_CONTENDERS } from "../harness/contenders.js";
import { withDeployment } from "../harness/deployment.js";
import type { Row } from "./row.js";

const PER_SECOND = 5;
/** A contender that has not finished in this many times the least possible time is stopped. */
const PATIENCE = 3;

/**
 * Runs of one call each, started together on two workers, against 300 requests a minute. The limit is enforced by the
 * second, and refused requests count. The peers retry as they do in every other row, and pace nothing.
 *
 * Restate's service has one address, so it has one worker.
 */
export const rateLimit: Row = {
  contenders: ALL_CONTENDERS,
  measure: (contender, quick) =>
    withDeployment(
      contender,
      async ({ client, simulator, loadWorker }) => {
        const runs = quick ? 40 : 200;
        const ask = { tag: "limited", chunks: 20 };
        if (contender !== "restate") await (await loadWorker()).call("serve");
        // The first second's requests can all go at once.
        const leastMs = ((runs - PER_SECOND) / PER_SECOND) * 1_000;
        const startedAt = now();
        const all = client.call("runMany", "unwatched", ask, { runs, atOnce: runs });
        const ms = (await Promise.race([all, sleep(leastMs * PATIENCE, undefined, { ref: false })]))?.ms;
        const answered = (await simulator.call("bill", ask.tag)).length;
        const refusals = await simulator.call("refusalsSince", startedAt);
        return {
          [`calls answered, of ${runs}`]: answered,
          "until all are done (s)": ms && ms / 1_000,
          "× the least possible time": ms && ms / leastMs,
          refusals,
          "requests refused (%)": (100 * refusals) / (refusals + answered),
        };
      },
      { rateLimit: { requestsPerMinute: PER_SECOND * 60, windowMs: 1_000 } },
    ),
};
