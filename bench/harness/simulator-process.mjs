// The simulator, apart from every contender so that none of them pays for its work.
import { setTimeout as sleep } from "node:timers/promises";
import { startSimulator } from "restage/testing";
import { chunksOf, now } from "./answers.mjs";
import { expose } from "./expose.mjs";

const released = Promise.withResolvers();
const sentAt = new WeakMap();

const { rateLimit } = JSON.parse(process.argv[2] ?? "{}");

const sim = await startSimulator({
  rateLimit,
  // Every refusal is a request to keep, and a contender that does not pace itself makes many.
  keep: rateLimit ? undefined : 5_000,
  reply(request) {
    sentAt.set(request, now());
    const { user, round, tools } = request;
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

  refusalsSince: (since) => sim.requests.filter(({ status, at }) => status === 429 && at >= since).length,

  async untilChunk(tag, count) {
    while (!entriesOf(tag).some(({ chunks }) => chunks.length >= count)) await sleep(2);
  },

  reachedSince(tag, since) {
    // Each call has a prompt of its own, which stays the same when it is sent again.
    const promptOf = new Map(entriesOf(tag).map(({ id, request }) => [id, request.user]));
    const reads = sim.requests
      .filter(({ kind, responseId }) => (kind === "stream" || kind === "poll") && promptOf.has(responseId))
      .map(({ responseId, at }) => ({ prompt: promptOf.get(responseId), at }));
    const sends = entriesOf(tag).map(({ request }) => ({ prompt: request.user, at: sentAt.get(request) }));
    const first = new Map();
    for (const { prompt, at } of [...reads, ...sends]) {
      if (at >= since) first.set(prompt, Math.min(at, first.get(prompt) ?? at));
    }
    return [...first.values()];
  },
});
