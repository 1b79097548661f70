// A response arrives on three channels. Each is a sequence that any reader gets from its start, so a chunk is known by
// its offset, and whichever execution or lane brings it first delivers it.
import type { PipelineEvent } from "./events.js";
import type { Citation } from "./transcript.js";

export const CHANNELS = ["reasoning", "text", "citations"] as const;
export type Channel = (typeof CHANNELS)[number];

export type Chunk = string | Citation;

/** `offset` is how much of the channel came before: UTF-16 units of text, or a number of citations. */
export type ChunksFact =
  | { type: "text" | "reasoning"; offset: number; chunks: string[] }
  | { type: "citations"; offset: number; chunks: Citation[] };

/** How much of each channel has been recorded. A channel that has had nothing is left out. */
export type Lengths = Partial<Record<Channel, number>>;

export type ChunkEvent = Extract<PipelineEvent, { delta: string } | { citation: Citation }>;

export function lengthOf(chunk: Chunk): number {
  return typeof chunk === "string" ? chunk.length : 1;
}

/** The offset just past a fact's last chunk. */
export function endOf({ offset, chunks }: { offset: number; chunks: Chunk[] }): number {
  return chunks.reduce<number>((end, chunk) => end + lengthOf(chunk), offset);
}

/** The chunks, or the part of one, that lie past what has been seen. After a gap there are none. */
export function unseenChunks<C extends Chunk>(seen: number, offset: number, chunks: C[]): C[] {
  if (offset > seen) return [];
  let skip = seen - offset;
  return chunks.flatMap((chunk) => {
    const skipped = Math.min(skip, lengthOf(chunk));
    skip -= skipped;
    if (skipped === lengthOf(chunk)) return [];
    // Only text can be cut, and the rest of a text is text.
    return [typeof chunk === "string" ? (chunk.slice(skipped) as C) : chunk];
  });
}

/** The channel of an event that carries a chunk. */
export function channelOf({ kind }: PipelineEvent): Channel | undefined {
  if (kind === "stage:llm-text-delta") return "text";
  if (kind === "stage:llm-reasoning-delta") return "reasoning";
  return kind === "stage:llm-citation" ? "citations" : undefined;
}

export function isChunkEvent(event: PipelineEvent): event is ChunkEvent {
  return channelOf(event) !== undefined;
}

export function chunkOf(event: ChunkEvent): Chunk {
  return "citation" in event ? event.citation : event.delta;
}
