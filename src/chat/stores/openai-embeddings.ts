import { scopedAbort } from "../../abort.js";
import { classifyError } from "../../models/classify-error.js";
import { type ConnectionOptions, connection, NO_RETRIES } from "../../models/openai/connection.js";
import { scrubError } from "../../models/secrets.js";
import { wellFormed } from "../../protocol/text.js";
import type { Embedder } from "./retriever.js";

export interface EmbeddingsOptions extends ConnectionOptions {
  /** Shortens the vectors, on models that can. */
  dimensions?: number;
}

/** This many texts of the greatest length, 8,192 tokens, stay within a request's 300,000. */
const TEXTS_PER_REQUEST = 32;

/** OpenAI's embeddings, with the same connection settings as `openai()`. */
export function openaiEmbeddings(model = "text-embedding-3-small", options: EmbeddingsOptions = {}): Embedder {
  const api = connection(options);

  async function embedBatch(input: string[], parent: AbortSignal | undefined): Promise<number[][]> {
    using scope = scopedAbort(parent);
    try {
      const client = await api.client();
      const { data } = await client.embeddings.create(
        { model, input: input.map(wellFormed), dimensions: options.dimensions },
        { ...NO_RETRIES, signal: scope.signal },
      );
      return data.sort((a, b) => a.index - b.index).map(({ embedding }) => embedding);
    } catch (error) {
      parent?.throwIfAborted();
      throw scrubError(classifyError(error, model), api.secrets());
    }
  }

  return {
    async embed(texts, { signal } = {}) {
      const vectors: number[][] = [];
      for (let start = 0; start < texts.length; start += TEXTS_PER_REQUEST) {
        vectors.push(...(await embedBatch(texts.slice(start, start + TEXTS_PER_REQUEST), signal)));
      }
      return vectors;
    },
  };
}
