import { withWellFormedText } from "../../models/well-formed.js";

export interface Match {
  content: string;
  source?: string;
  /** Higher is closer. The built-in stores give the cosine, from -1 to 1. */
  similarity: number;
}

/** All that `retrieve` needs, so any search engine fits. */
export interface Retriever {
  search(query: string, options: { topK: number; signal?: AbortSignal }): Promise<Match[]>;
}

export interface StoredDocument {
  id: string;
  content: string;
  source?: string;
}

export interface VectorStore extends Retriever {
  /** Embeds the documents and keeps them. A document replaces the one with its id. */
  upsert(documents: readonly StoredDocument[]): Promise<void>;
  remove(ids: readonly string[]): Promise<void>;
}

export interface Embedder {
  /** One vector for each text, in order. */
  embed(texts: readonly string[], options?: { signal?: AbortSignal }): Promise<number[][]>;
}

/** Gives each item well-formed text and its embedding, and refuses a vector that has no direction to compare. */
export async function withEmbeddings<T extends { content: string }>(
  embedder: Embedder,
  items: readonly T[],
  signal?: AbortSignal,
): Promise<(T & { embedding: number[] })[]> {
  const wellFormedItems = withWellFormedText(items);
  const texts = wellFormedItems.map(({ content }) => content);
  const vectors = await embedder.embed(texts, { signal });
  return wellFormedItems.map((item, index) => {
    const embedding = vectors[index];
    if (!embedding?.every(Number.isFinite) || embedding.every((value) => value === 0)) {
      throw new Error(`The embedder gave no usable vector for text ${index + 1} of ${items.length}.`);
    }
    return { ...item, embedding };
  });
}

export async function embedQuery(embedder: Embedder, query: string, signal?: AbortSignal): Promise<number[]> {
  return (await withEmbeddings(embedder, [{ content: query }], signal)).flatMap(({ embedding }) => embedding);
}
