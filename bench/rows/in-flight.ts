import { setTimeout as sleep } from "node:timers/promises";
import { now } from "../harness/answers.mjs";
import { withDeployment } from "../harness/deployment.js";
import { until } from "../harness/waiting.js";
import type { Row } from "./row.js";

/** A kill in the instant after a request measures the window before its id is saved, which is not this row's job. */
const SETTLE_MS = 2_000;

/**
 * The simulator holds every answer half way. When all are in flight their worker is killed, and a loaded standby
 * connects and starts to serve. Once it has reached every call, the answers are let go and checked.
 *
 * `@temporalio/ai-sdk` heartbeats only when a chunk comes, so it cannot tell a held call from a dead worker.
 */
export const inFlight: Row = {
  contenders: ["restage", "temporal", "restate"],
  measure: (contender, quick) =>
    withDeployment(
      contender,
      async ({ client, simulator, worker, loadWorker }) => {
        const runs = quick ? 30 : 1_000;
        const ask = { tag: "in-flight", chunks: 20, holdAfter: 10 };
        const standby = await loadWorker();
        const reached = (since: number): Promise<number[]> => simulator.call("reachedSince", ask.tag, since);
        const allReached = (since: number): Promise<void> =>
          until(`${runs} calls`, async () => (await reached(since)).length === runs);

        async function killAndRelease() {
          await allReached(0);
          await sleep(SETTLE_MS);
          const peakMb = await worker.peakMb();
          const killedAt = now();
          await Promise.all([worker.kill(), standby.call("serve")]);
          await allReached(killedAt);
          const ms = Math.max(...(await reached(killedAt))) - killedAt;
          await simulator.call("release");
          return { peakMb, ms };
        }
        const [{ latencies }, { peakMb, ms }] = await Promise.all([
          client.call("runMany", "wait", ask, { runs, atOnce: runs }),
          killAndRelease(),
        ]);
        return {
          [`worker's peak RSS with ${runs} calls (MB)`]: peakMb,
          "standby's peak RSS (MB)": await standby.peakMb(),
          "from the kill until all are taken over (s)": ms / 1_000,
          "calls paid for again": (await simulator.call("bill", ask.tag)).length - runs,
          "runs with the right answer": latencies.length,
        };
      },
      { asInProduction: true },
    ),
};
