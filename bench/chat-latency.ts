// What the six stages that run in every turn add to it, against the same pipeline with no stages.
import type { Model } from "restage";
import { alignCache, cachedTools, chatPipeline, compress, dedupe, historyBudget, rules } from "restage/chat";
import { createTestEnvironment } from "restage/testing";

const WARM_UP = 10;
const TURNS = 41;

const model: Model = { name: "instant", respond: async () => ({ output: "Done." }) };
const bare = chatPipeline("bare", { version: "1", model });
const staged = chatPipeline("staged", {
  version: "1",
  model,
  stages: [
    rules([{ name: "ping", match: /^ping$/, answer: "pong" }]),
    cachedTools({ tools: [], ttlMs: 60_000 }),
    dedupe(),
    compress(),
    historyBudget(),
    alignCache(),
  ],
});

/** Every text is new in every turn, so no token count is cached: the worst case. */
function turnInput(length: number, turn: number) {
  const text = (n: number, size: number): string => `Turn ${turn}, message ${n}. `.padEnd(size, "Where is my order? ");
  return {
    query: text(length, 960),
    messages: Array.from({ length }, (_, n) => ({
      role: n % 2 ? ("assistant" as const) : ("user" as const),
      content: text(n, n % 2 ? 590 : 960),
    })),
    retrievedChunks: [1, 2, 2].map((n) => ({ content: JSON.stringify({ page: text(n, 800) }, null, 2) })),
  };
}

const median = (times: number[]): number => Math.round(times.toSorted((a, b) => a - b)[times.length >> 1] ?? 0);

const environment = await createTestEnvironment({ pipelines: [bare, staged] });
async function time(pipeline: typeof bare, input: ReturnType<typeof turnInput>): Promise<number> {
  const start = performance.now();
  await (await environment.client.start(pipeline, input)).result();
  return performance.now() - start;
}

const rows = [];
try {
  for (const messages of [100, 250, 500, 1000]) {
    const without: number[] = [];
    const withStages: number[] = [];
    for (let turn = -WARM_UP; turn < TURNS; turn++) {
      const input = turnInput(messages, turn);
      const [a, b] = [await time(bare, input), await time(staged, input)];
      if (turn < 0) continue;
      without.push(a);
      withStages.push(b);
    }
    const [none, six] = [median(without), median(withStages)];
    rows.push({ messages, "no stages (ms)": none, "six stages (ms)": six, "added (ms)": six - none });
  }
} finally {
  await environment.close();
}
console.log(`Start to result, the median of ${TURNS} turns.`);
console.table(rows);
