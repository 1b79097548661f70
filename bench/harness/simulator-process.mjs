// The simulator, apart from every contender so that none of them pays for its work.
import { setTimeout as sleep } from "node:timers/promises";
import { startSimulator } from "restage/testing";
import { chunksOf } from "./answers.mjs";
import { expose } from "./expose.mjs";

const released = Promise.withResolvers();

const sim = await startSimulator({
  keep: 5_000,
  reply({ user, round, tools }) {
    const { chunks, chunkMs, holdAfter, toolRounds = 0 } = JSON.parse(user);
    if (round <= toolRounds) return { toolCalls: [{ name: tools[0], arguments: { page: round } }] };
    const hold = holdAfter === undefined ? undefined : { afterChunks: holdAfter, until: released.promise };
    return { chunks: chunksOf(chunks), chunkDelayMs: chunkMs, hold };
  },
});

const entriesOf = (tag) => sim.ledger.filter(({ request }) => request.user.includes(`"tag":"${tag}"`));

expose({
  url: () => sim.url,
  release: () => released.resolve(),
  bill: (tag) => entriesOf(tag).map(({ usage, chunkTimes }) => ({ tokens: usage.output, chunkTimes })),

  async untilChunk(tag, count) {
    while (!entriesOf(tag).some(({ chunks }) => chunks.length >= count)) await sleep(2);
  },

  /** How many different calls were sent, or read again by id, since then. */
  callsSince(tag, at) {
    const reached = new Set(sim.requests.filter((request) => request.at >= at).map(({ responseId }) => responseId));
    // A response's first chunk is made as it is created, where the answer has no pace.
    const calls = entriesOf(tag).filter(({ id, chunkTimes }) => chunkTimes[0] >= at || reached.has(id));
    return new Set(calls.map(({ request }) => request.user)).size;
  },
});
