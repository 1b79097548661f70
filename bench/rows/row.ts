import type { Contender } from "../harness/contenders.js";
import type { Ask } from "../harness/deployment.js";

/** By the label of a line of the table. The label ends with the unit. */
export type Figures = Record<string, number | undefined>;

export interface Row {
  /** Those that can do this work at all. */
  contenders: readonly Contender[];
  /** How many contenders run at the same time. Default 1; more is fair only where they mostly wait. */
  atOnce?: number;
  /** `quick` asks for small sizes, to try the harness. */
  measure(contender: Contender, quick: boolean): Promise<Figures>;
}

/** The usual pace of a streamed answer: 50 tokens a second. */
const CHUNK_MS = 20;

/** The pace where many answers are made at once, which two cores can simulate: 5 tokens a second. */
export const CROWD_CHUNK_MS = 200;

export function answerOf(tag: string, seconds: number, chunkMs = CHUNK_MS): Ask {
  return { tag, chunks: (seconds * 1_000) / chunkMs, chunkMs };
}
