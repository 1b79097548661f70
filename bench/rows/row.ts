import type { Contender } from "../harness/contenders.js";

/** By the label of a line of the table. The label ends with the unit. */
export type Figures = Record<string, number | undefined>;

export interface Row {
  /** Those that can do this work at all. */
  contenders: readonly Contender[];
  /** The contenders run at the same time, which is fair only where they mostly wait. */
  together?: boolean;
  /** `quick` asks for small sizes, to try the harness. */
  measure(contender: Contender, quick: boolean): Promise<Figures>;
}

/** The pace of every streamed answer: 50 tokens a second. */
export const CHUNK_MS = 20;

export function answerOf(tag: string, seconds: number): { tag: string; chunks: number; chunkMs: number } {
  return { tag, chunks: (seconds * 1_000) / CHUNK_MS, chunkMs: CHUNK_MS };
}
