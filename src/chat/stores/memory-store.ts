import { type Embedder, embedQuery, type StoredDocument, type VectorStore, withEmbeddings } from "./retriever.js";

/** A store in this process, which compares the query with every document. */
export function memoryStore({ embedder }: { embedder: Embedder }): VectorStore {
  const documents = new Map<string, StoredDocument & { embedding: number[] }>();
  return {
    async upsert(added) {
      for (const document of await withEmbeddings(embedder, added)) {
        documents.set(document.id, { ...document, embedding: unit(document.embedding) });
      }
    },
    async remove(ids) {
      for (const id of ids) documents.delete(id);
    },
    async search(query, { topK, signal }) {
      const direction = unit(await embedQuery(embedder, query, signal));
      return [...documents.values()]
        .map(({ content, source, embedding }) => ({ content, source, similarity: dot(direction, embedding) }))
        .sort((a, b) => b.similarity - a.similarity)
        .slice(0, topK);
    },
  };
}

function unit(vector: number[]): number[] {
  const length = Math.sqrt(dot(vector, vector));
  return vector.map((value) => value / length);
}

function dot(a: number[], b: number[]): number {
  if (a.length !== b.length) throw new Error(`The query has ${a.length} dimensions and a document has ${b.length}.`);
  return a.reduce((sum, value, index) => sum + value * (b[index] ?? 0), 0);
}
