import { randomUUID } from "node:crypto";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { type Embedder, memoryStore, openaiEmbeddings, pgvectorStore, retrieve } from "../../src/chat/index.js";
import { type Simulator, startSimulator } from "../../src/testing/simulator/index.js";
import { type Server, startPostgres } from "./servers.js";
import { through } from "./turns.js";

const dimensions = 256;
const apiKey = "sk-marker-0123456789";
let postgres: Server;
let pool: pg.Pool;
let sim: Simulator;
let embedder: Embedder;

beforeAll(async () => {
  sim = await startSimulator();
  embedder = openaiEmbeddings("text-embedding-3-small", { baseURL: sim.url, apiKey, dimensions });
  postgres = await startPostgres();
  pool = new pg.Pool({ connectionString: postgres.url }).on("error", () => {});
}, 600_000);
afterAll(async () => {
  await pool?.end();
  await Promise.all([postgres?.stop(), sim?.close()]);
});

const documents = [
  { id: "1", content: "refunds take five days", source: "refunds.md" },
  { id: "2", content: "refunds need a receipt from the shop" },
  { id: "3", content: "parcels ship on Mondays", source: "shipping.md" },
];
const asking = (query: string) => ({ query, needsRetrieval: true });

async function newPgvector() {
  const store = pgvectorStore({ pool, embedder, table: `Odd "name"; -- ${randomUUID()}` });
  await Promise.all([1, 2, 3].map(() => store.createTable({ dimensions })));
  return store;
}

describe.each([
  ["memory", async () => memoryStore({ embedder })],
  ["pgvector", newPgvector],
])("the %s store", (_, newStore) => {
  test("takes a document that was cut inside a character", async () => {
    const store = await newStore();
    await store.upsert([{ id: "cut", content: "angry parcel 😡".slice(0, -1) }]);
    expect(await store.search("angry parcel", { topK: 1 })).toMatchObject([{ content: "angry parcel \ufffd" }]);
  });

  test("gives the top k above the floor, best first", async () => {
    const store = await newStore();
    await store.upsert(documents);
    const found = async (options) => await through(retrieve({ store, ...options }), asking("refunds take five days"));
    expect(await found({ minSimilarity: 0.1 })).toMatchObject({
      retrievedChunks: [
        { content: documents[0].content, source: "refunds.md", similarity: expect.closeTo(1, 4) },
        { content: documents[1].content },
      ],
      metadata: { "retrieve.sources": ["refunds.md"] },
    });
    expect((await found({ minSimilarity: 0.9 })).retrievedChunks).toHaveLength(1);
    expect((await found({ minSimilarity: -1, topK: 2 })).retrievedChunks).toHaveLength(2);
  });

  test("replaces and removes by id, and keeps any text as text", async () => {
    const store = await newStore();
    const content = `'); DROP TABLE x; -- "$1" \\ 🙂`;
    await store.upsert(documents);
    await store.upsert([
      { id: "1", content: "superseded" },
      { id: "1", content },
    ]);
    await store.upsert([]);
    await store.remove(["2", "3", "' OR true --"]);
    expect(await store.search(content, { topK: 5 })).toEqual([{ content, similarity: expect.closeTo(1, 4) }]);
  });

  test("takes more documents than fit one request", async () => {
    const store = await newStore();
    await store.upsert(Array.from({ length: 600 }, (_, n) => ({ id: `${n}`, content: `part p${n}` })));
    expect(await store.search("p599", { topK: 1 })).toMatchObject([{ content: "part p599" }]);
  });
});

test("nothing is searched unless the turn asks for it", async () => {
  const search = vi.fn();
  expect((await through(retrieve({ store: { search } }), { query: "refunds" })).patch).toEqual({});
  expect(search).not.toHaveBeenCalled();
});

test("each tenant can have a store of its own", async () => {
  const store = ({ metadata }) => ({ search: async () => [{ content: metadata.tenant, similarity: 1 }] });
  const { retrievedChunks } = await through(retrieve({ store }), { ...asking("mine"), metadata: { tenant: "acme" } });
  expect(retrievedChunks).toEqual([{ content: "acme", similarity: 1 }]);
});

test("a store that is broken or silent fails open", async () => {
  for (const [options, reason] of [
    [{ store: pgvectorStore({ pool, embedder, table: "missing" }) }, /^failed_open: .*"missing" does not exist/],
    [{ store: { search: () => new Promise(() => {}) }, timeoutMs: 20 }, /^failed_open: .*more than 20 ms/],
    [{ store: memoryStore({ embedder: { embed: async () => [[0, 0]] } }) }, /^failed_open: .*no usable vector/],
  ]) {
    const { patch, warnings } = await through(retrieve(options), asking("refunds"));
    expect({ patch, warnings }).toEqual({ patch: {}, warnings: [expect.stringMatching(reason)] });
  }
});

test("a failed embedding is asked for once, and its warning holds no key", async () => {
  sim.faults = { httpError: () => ({ status: 500, message: `Could not use ${apiKey}` }) };
  onTestFinished(() => {
    sim.faults = {};
  });
  const before = sim.requests.length;
  const { warnings } = await through(retrieve({ store: memoryStore({ embedder }) }), asking("refunds"));
  expect(warnings).toEqual([expect.stringContaining("Could not use [redacted]")]);
  expect(sim.requests.length - before).toBe(1);
});
