import { z } from "zod";
import type { TagsContext } from "../../protocol/tags.js";
import { type ChatStage, chatStage } from "../chat-stage.js";
import { checkOptions, functionOption } from "../options.js";
import type { ChatRequest } from "../request.js";
import type { Retriever } from "../stores/retriever.js";
import { withTimeLimit } from "../time-limit.js";

export interface RetrieveOptions {
  /** Where to search. A function picks for each turn, as for a store per tenant. */
  store: Retriever | ((request: ChatRequest, context: TagsContext) => Retriever);
  /** Default 5. */
  topK?: number;
  /** Chunks less similar to the query than this are left out. Default 0.2. */
  minSimilarity?: number;
  /** Default 10,000. */
  timeoutMs?: number;
}

/** Adds the chunks most like the query, in turns that set `needsRetrieval`. */
export function retrieve(options: RetrieveOptions): ChatStage {
  checkOptions(
    "retrieve",
    {
      store: z.union([functionOption, z.object({ search: functionOption })], "expected an object with a search method"),
      topK: z.int().positive().optional(),
      minSimilarity: z.number().optional(),
      timeoutMs: z.int32().positive().optional(),
    },
    options,
  );
  const { store, topK = 5, minSimilarity = 0.2, timeoutMs = 10_000 } = options;
  const idle = ({ needsRetrieval, query }: ChatRequest): boolean => !needsRetrieval || query.trim() === "";

  return chatStage(
    "retrieve",
    async (request, context) => {
      if (idle(request)) return;
      const retriever = typeof store === "function" ? store(request, { tags: context.tags }) : store;
      const matches = await withTimeLimit({ what: "The search", ms: timeoutMs, signal: context.signal }, (signal) =>
        retriever.search(request.query, { topK, signal }),
      );
      const chunks = matches
        .filter(({ similarity }) => similarity >= minSimilarity)
        .sort((a, b) => b.similarity - a.similarity)
        .slice(0, topK)
        .map(({ content, source, similarity }) => ({ content, ...(source && { source }), similarity }));
      request.retrievedChunks.push(...chunks);
      request.metadata["retrieve.sources"] = [...new Set(chunks.flatMap(({ source }) => source ?? []))];
    },
    { local: idle, failOpen: true },
  );
}
