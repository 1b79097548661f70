import { type Deployment, type RunOptions, withDeployment } from "../harness/deployment.js";
import { percentile } from "../harness/waiting.js";
import { answerOf, type Figures, type Row } from "./row.js";

/** 100 ms is the default of both. The peer writes more events for each batch, so it also gets a wider setting. */
const BATCHES_MS = { restage: [100, 10], peer: [200, 100, 10] };

/** Streams one answer. A chunk's delay is from when the simulator made it to when a watcher had it. */
async function stream({ client, simulator, engine }: Deployment, seconds: number, options: RunOptions) {
  const ask = answerOf(crypto.randomUUID(), seconds);
  const { id, watchers } = await client.call("run", "answer", ask, options);
  const [response, ...again] = await simulator.call("bill", ask.tag);
  // After a false timeout the call is sent again, and then a chunk has no single time of making.
  const made = again.length === 0 ? (response?.chunkTimes ?? []) : [];
  const delays = watchers.flat().map(({ position, at }) => at - (made[position] ?? Number.NaN));
  const isWhole = (seen: { position: number }[]): boolean =>
    seen.length === ask.chunks && seen.every(({ position }, index) => position === index);
  return {
    delay: (fraction: number) => percentile(delays, fraction),
    events: await engine.historyLength?.(id),
    complete: watchers.filter(isWhole).length,
  };
}

const secondsOf = (quick: boolean): number => (quick ? 2 : 10);

/** Each contender's quickest way to a watcher: for Restage, the provider lane. */
export const textDelay: Row = {
  contenders: ["restage", "ai-sdk", "restate"],
  measure: (contender, quick) =>
    withDeployment(contender, async (on) => {
      const { delay } = await stream(on, quick ? 2 : 5, { watchers: 1, batchMs: 10 });
      return { "p50 (ms)": delay(0.5), "p99 (ms)": delay(0.99) };
    }),
};

/** Delay is bought with history events, so each is measured at several points of that trade. */
export const textThroughHistory: Row = {
  contenders: ["restage", "ai-sdk"],
  measure: (contender, quick) =>
    withDeployment(contender, async (on) => {
      const figures: Figures = {};
      for (const batchMs of contender === "restage" ? BATCHES_MS.restage : BATCHES_MS.peer) {
        const options = { watchers: 1, batchMs, live: batchMs, historyOnly: true };
        const { delay, events } = await stream(on, secondsOf(quick), options);
        figures[`${batchMs} ms batches: delay p50 (ms)`] = delay(0.5);
        figures[`${batchMs} ms batches: history events`] = events;
      }
      return figures;
    }),
};

/** No one watches. `@temporalio/ai-sdk` streams all the same, as only then does its call heartbeat. */
export const historySize: Row = {
  contenders: ["restage", "temporal", "ai-sdk"],
  atOnce: 3,
  measure: (contender, quick) =>
    withDeployment(contender, async (on) => {
      const lengths = [1, secondsOf(quick)];
      const runs = await Promise.all(lengths.map((seconds) => stream(on, seconds, {})));
      return Object.fromEntries(runs.map(({ events }, index) => [`events, ${lengths[index]} s answer`, events]));
    }),
};

/** The same run with one watcher and with many. Restage's are on a `live` run, and read history alone. */
export const manyWatchers: Row = {
  contenders: ["restage", "ai-sdk", "restate"],
  measure: (contender, quick) =>
    withDeployment(contender, async (on) => {
      const watchers = quick ? 20 : 100;
      const watchedBy = (count: number) => stream(on, 2, { watchers: count, live: true, historyOnly: true });
      const [one, many] = [await watchedBy(1), await watchedBy(watchers)];
      return {
        [`of ${watchers}, those that got every chunk once`]: many.complete,
        "history events with 1": one.events,
        [`history events with ${watchers}`]: many.events,
      };
    }),
};
