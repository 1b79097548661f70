import type { RestageClient } from "../client/index.js";
import type { Pipeline } from "../pipeline/definition.js";
import { isPipeline } from "../pipeline/pipeline.js";
import { BatchError } from "./batch-error.js";
import { saveGivenRows } from "./given-rows.js";
import { type BatchOptions, checkOptions, OPTION_ADVICE } from "./options.js";
import { type RowResult, readResults } from "./read-results.js";
import { lockResults } from "./results-lock.js";
import { openRows } from "./rows.js";
import { runOpenedBatch } from "./run-batch.js";
import type { Tally } from "./tally.js";

export { BatchError, type Remedy } from "./batch-error.js";
export type { BatchOptions } from "./options.js";
export type { RowResult } from "./read-results.js";
export type { Outcome, Position } from "./result-line.js";
export type { BatchObserver, Tally } from "./tally.js";

export interface BatchResult<Output = unknown> {
  /** After an abort it has rows left. */
  tally: Tally;
  /** Reads the results file in row order, one line in memory at a time. It has earlier calls' results too. */
  results(): AsyncGenerator<RowResult<Output>>;
}

/**
 * Runs a pipeline for each row that has no result in `out` yet. A row that fails is a result like any other: this
 * throws only when the batch cannot go on. With the pipeline itself, rows and results are typed and its version is used.
 */
export async function runBatch<Given = unknown, Output = unknown>(
  client: RestageClient,
  pipeline: Pipeline<Given, Output> | string,
  options: BatchOptions<NoInfer<Given>>,
): Promise<BatchResult<Output>> {
  const { id, version } = isPipeline(pipeline) ? pipeline : { id: pipeline, version: undefined };
  if (typeof id !== "string" || !id) throw new TypeError("runBatch() takes a pipeline, or the id of one.");
  checkOptions(options);
  const { rows: source, out, signal, advice = OPTION_ADVICE } = options;
  const isFile = typeof source === "string";
  try {
    const described = await client.describe(id, { version, signal });
    await using lock = await lockResults(out, isFile ? source : undefined);
    await using given = new AsyncDisposableStack();
    const rows = isFile
      ? await openRows(source, described.inputSchema, options)
      : given.use(await saveGivenRows(source, `${lock.path}.rows.tmp`, signal));
    const tally = await runOpenedBatch({ client, pipeline: described, rows, lock }, { ...options, advice });
    return { tally, results: () => readResults(lock.path) };
  } catch (error) {
    if (!(error instanceof BatchError)) throw error;
    throw new BatchError(`${error.message} ${advice[error.remedy]}`, error.remedy, { cause: error });
  }
}
