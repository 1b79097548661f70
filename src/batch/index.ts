import { statSync } from "node:fs";
import type { RestageClient } from "../client/index.js";
import { lockResults } from "./results-lock.js";
import { openRows, type RowsOptions } from "./rows.js";
import { type BatchRunOptions, runBatch } from "./run-batch.js";
import type { Tally } from "./tally.js";

export { BatchError, type Remedy } from "./batch-error.js";
export type { Outcome, Position } from "./result-line.js";
export type { BatchRunOptions } from "./run-batch.js";
export type { BatchObserver, Tally } from "./tally.js";

export interface BatchOptions extends RowsOptions {
  pipeline: string;
  /** The path of a CSV or JSONL file. */
  rows: string;
  /** The path of the results file, which is also the record of what is finished. */
  out: string;
}

/** A batch that holds the lock on its results file until it is disposed of. */
export interface Batch extends AsyncDisposable {
  /** Runs the pipeline for each row that has no result that stands. After an abort, the tally has rows left. */
  run(options?: BatchRunOptions): Promise<Tally>;
}

/** Asks a worker for the pipeline, checks that the rows can be read and locks the results. It starts no run. */
export async function openBatch(client: RestageClient, options: BatchOptions): Promise<Batch> {
  const checkRowsUnchanged = watchForChange(options.rows);
  const pipeline = await client.describe(options.pipeline);
  const rows = await openRows(options.rows, pipeline.inputSchema, options);
  const lock = await lockResults(options.out, options.rows);
  return {
    run: (runOptions = {}) => runBatch({ client, pipeline, rows, lock, checkRowsUnchanged }, runOptions),
    [Symbol.asyncDispose]: lock.release,
  };
}

/** The file is read several times and as the batch goes, so an edit would put results beside the wrong rows. */
function watchForChange(path: string): () => void {
  const before = statSync(path);
  return () => {
    const now = statSync(path);
    if (now.mtimeMs !== before.mtimeMs || now.size !== before.size)
      throw new Error(`${path} changed while it was being read.`);
  };
}
