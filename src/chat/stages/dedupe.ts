import { z } from "zod";
import { type ChatStage, chatStage } from "../chat-stage.js";
import { checkOptions } from "../options.js";
import type { Chunk } from "../request.js";

export interface DedupeOptions {
  /**
   * Also drops a chunk when this share of its three-word phrases, from 0 to 1, is in one earlier chunk.
   * That can lose a fact, so by default only identical text is dropped.
   */
  overlap?: number;
}

/** Sends each retrieved text once. The chunk that stays names the sources of those that went. */
export function dedupe(options: DedupeOptions = {}): ChatStage {
  checkOptions("dedupe", { overlap: z.number().positive().max(1).optional() }, options);
  return chatStage(
    "dedupe",
    (request) => {
      const distinct = mergeIdentical(request.retrievedChunks);
      const kept = options.overlap === undefined ? distinct : dropOverlapping(distinct, options.overlap);
      request.metadata["dedupe.dropped"] = request.retrievedChunks.length - kept.length;
      request.retrievedChunks = kept;
    },
    { local: true, failOpen: true },
  );
}

function mergeIdentical(chunks: readonly Chunk[]): Chunk[] {
  const groups = new Map<string, { first: Chunk; sources: Set<string> }>();
  for (const chunk of chunks) {
    const group = groups.get(chunk.content) ?? { first: chunk, sources: new Set() };
    if (chunk.source) group.sources.add(chunk.source);
    groups.set(chunk.content, group);
  }
  return [...groups.values()].map(({ first, sources }) =>
    sources.size > 0 ? { ...first, source: [...sources].join(", ") } : first,
  );
}

function dropOverlapping(chunks: readonly Chunk[], overlap: number): Chunk[] {
  const kept: Set<string>[] = [];
  return chunks.filter(({ content }) => {
    const own = phrases(content);
    const repeats = kept.some((other) => own.filter((phrase) => other.has(phrase)).length >= overlap * own.length);
    if (!repeats) kept.push(new Set(own));
    return !repeats;
  });
}

/** Signs and operators stay part of their words. */
function phrases(text: string): string[] {
  const words = text.trim().split(/\s+/);
  return Array.from({ length: Math.max(1, words.length - 2) }, (_, start) => words.slice(start, start + 3).join(" "));
}
