import { readLines } from "./lines.js";
import type { Outcome, Position } from "./result-line.js";

/** A line of a results file. */
export type RowResult<Output = unknown> = Position &
  Outcome<Output> & {
    /** On a completed row: how the latest attempt to replace its result under a newer version failed. */
    failedRedo?: Outcome;
  };

/** The lines of a results file that a batch has just checked and put in order. */
export async function* readResults<Output>(path: string): AsyncGenerator<RowResult<Output>> {
  for await (const { text } of readLines({ path })) yield JSON.parse(text);
}
