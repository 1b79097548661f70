// A shop's support bot that answers from its help pages.
//
//   restage dev examples/chatbot.ts
//   restage run chatbot --input '{"query":"How long do refunds take?"}'
import { openai, tool } from "restage";
import {
  alignCache,
  byComplexity,
  cachedTools,
  chatPipeline,
  chatStage,
  compress,
  dedupe,
  historyBudget,
  memoryStore,
  openaiEmbeddings,
  type Retriever,
  retrieve,
  rules,
} from "restage/chat";
import { z } from "zod";

const INSTRUCTIONS = `You answer questions for a bicycle shop, from the documents and tool results that you are given.
Name the source of each fact. If they do not hold the answer, say so.`;

const HELP_PAGES = {
  "refunds.md": "How long do refunds take? Five working days from when the return reaches us.",
  "returns.md": "Can I return a bike? Yes, within 30 days, if it has been ridden less than 20 km.",
  "shipping.md": "When will my order ship? Parts ship the next working day, and bikes on Mondays.",
  "warranty.md": "What does the warranty cover? Frames for ten years, and parts for two.",
};

// The pages are embedded at the first search, so importing this file calls nothing.
// For more than a few, fill a pgvectorStore once and pass that to `retrieve`.
const store = memoryStore({ embedder: openaiEmbeddings("text-embedding-3-small") });
let indexed = false;
const helpPages: Retriever = {
  async search(query, options) {
    if (!indexed) {
      await store.upsert(Object.entries(HELP_PAGES).map(([source, content]) => ({ id: source, source, content })));
      indexed = true;
    }
    return store.search(query, options);
  },
};

const ORDERS = [{ customer: "c1", order: "1001", status: "shipped" }];

const orderStatus = tool("orderStatus", {
  description: "Looks up one of a customer's orders.",
  input: z.object({ customer: z.string(), order: z.string() }),
  run: ({ customer, order }) => ORDERS.find((row) => row.customer === customer && row.order === order) ?? "Not found.",
});

/** Decides what the turn needs. The customer comes from the caller's metadata, never from the question. */
const prepare = chatStage(
  "prepare",
  (request) => {
    request.messages.unshift({ role: "system", content: INSTRUCTIONS, static: true });
    const order = /#(\d+)/.exec(request.query)?.[1];
    const { customer } = request.metadata;
    request.toolCalls = order && customer ? [{ name: "orderStatus", args: { customer, order } }] : [];
    request.needsRetrieval = request.toolCalls.length === 0;
  },
  { local: true },
);

export const chatbot = chatPipeline("chatbot", {
  version: "1",
  model: openai("gpt-5.4"),
  stages: [
    rules([{ name: "thanks", match: /^\s*(thanks|thank you)\W*$/i, answer: "You're welcome!" }]),
    prepare,
    cachedTools({ tools: [orderStatus], ttlMs: 60_000, scope: ({ metadata }) => metadata.customer }),
    retrieve({ store: helpPages, topK: 2 }),
    dedupe(),
    compress(),
    historyBudget(),
    alignCache(),
  ],
  router: byComplexity({ tiers: [{ model: openai("gpt-5.4-mini"), upTo: 2_000 }] }),
});
