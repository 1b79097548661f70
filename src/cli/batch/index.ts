import { statSync } from "node:fs";
import pMap from "p-map";
import type { RestageClient } from "../../client/index.js";
import { StageError } from "../../protocol/stage-error.js";
import type { PipelineDescription } from "../../protocol/wire.js";
import { existingFile } from "../existing-file.js";
import { EXIT } from "../exit-codes.js";
import { interruption } from "../interruption.js";
import { countApprovals } from "./approvals.js";
import { Progress } from "./progress.js";
import { keyText, type Outcome, type Position, type RowKey, rowKeys } from "./result-line.js";
import { ResultsFile } from "./results-file.js";
import { lockResults } from "./results-lock.js";
import { openRows, type RowsFile, type RowsOptions } from "./rows.js";

export interface BatchOptions extends RowsOptions {
  pipeline: string;
  /** The path of a CSV or JSONL file. */
  rows: string;
  out: string;
  /** Runs in flight. Default 20. */
  concurrency?: number;
}

interface Batch {
  pipeline: PipelineDescription;
  rows: RowsFile;
  results: ResultsFile;
  progress: Progress;
}

const DEFAULT_CONCURRENCY = 20;

/** Runs a pipeline once for each row that has no completed result in `out`. Returns the command's exit code. */
export async function runBatch(client: RestageClient, options: BatchOptions): Promise<number> {
  const checkRowsUnchanged = watchForChange(existingFile(options.rows));
  const pipeline = await client.describe(options.pipeline);
  const rows = await openRows(options.rows, pipeline.inputSchema, options);
  const lock = await lockResults(options.out, options.rows);
  const interrupted = interruption();
  try {
    const results = await ResultsFile.open(lock.path, pipeline.id);
    const progress = new Progress();
    const batch = { pipeline, rows, results, progress };
    await takeStock(batch);
    progress.start();
    try {
      using _approvals = countApprovals(client, runIdPrefix(results), progress);
      const concurrency = options.concurrency ?? DEFAULT_CONCURRENCY;
      const signal = AbortSignal.any([interrupted, lock.lost]);
      await runRows(client, batch, rowsToRun(batch, checkRowsUnchanged), { concurrency, signal });
    } finally {
      progress.stop();
      lock.lost.throwIfAborted();
      await finish(batch, options.out);
    }
    if (progress.left > 0) return EXIT.interrupted;
    return progress.failed > 0 ? EXIT.runFailed : EXIT.ok;
  } finally {
    await lock.release();
  }
}

/** A first pass, which pays for nothing: it finds the rows that are finished and those that cannot be read. */
async function takeStock(batch: Batch): Promise<void> {
  const { pipeline, rows, results, progress } = batch;
  for (const notice of rows.notices) progress.say(notice);
  const keyOf = rowKeys();
  for await (const row of rows.read()) {
    progress.total++;
    if ("problem" in row) {
      const error = { code: "invalid_row", message: row.problem, column: row.column };
      record(batch, row, undefined, { status: "failed", error });
    } else if (results.reuse(row, keyOf(row.input))) progress.reused++;
  }
  if (progress.reused > 0 && [...results.versions].some((version) => version !== pipeline.version)) {
    progress.say(`Results of versions other than ${pipeline.version} are kept. To replace them, choose another --out.`);
  }
}

type RowToRun = Position & { input: unknown; key: RowKey };

async function* rowsToRun({ rows, results }: Batch, checkUnchanged: () => void): AsyncGenerator<RowToRun> {
  const keyOf = rowKeys();
  for await (const row of rows.read()) {
    if ("problem" in row) continue;
    const key = keyOf(row.input);
    if (results.wasReused(key)) continue;
    checkUnchanged();
    yield { ...row, key };
  }
  checkUnchanged();
}

/** Stops at an abort or the first error. Runs in flight go on, and are left for the next command to record. */
async function runRows(
  client: RestageClient,
  batch: Batch,
  rows: AsyncIterable<RowToRun>,
  options: { concurrency: number; signal: AbortSignal },
): Promise<void> {
  let stopped = false;
  const runAndRecord = async (row: RowToRun): Promise<void> => {
    const outcome = await runRow(client, batch, row);
    if (!stopped) record(batch, row, row.key, outcome);
  };
  try {
    await pMap(rows, runAndRecord, options);
  } catch (error) {
    if (!options.signal.aborted) throw error;
  } finally {
    stopped = true;
  }
}

function runIdPrefix({ batch }: ResultsFile): string {
  return `batch-${batch}-`;
}

/** Throws only for what is no fault of the row, such as a server that is down. */
async function runRow(client: RestageClient, { pipeline, results }: Batch, { input, key }: RowToRun): Promise<Outcome> {
  const { id, version } = pipeline;
  // The same row always has the same id, so starting it again joins the run that an earlier command left in flight,
  // or keeps the finished stages of one that failed, whether or not that command saw it fail.
  const runId = runIdPrefix(results) + keyText(key);
  try {
    const run = await client.start(id, input, { id: runId, version, onFailed: "rerun" });
    const { output, usage } = await run.result();
    return { version, runId, status: "completed", output, usage };
  } catch (error) {
    if (!StageError.is(error)) throw error;
    const { code, message, stage, usage } = error;
    return { version, runId, status: "failed", error: { code, message, stage }, usage };
  }
}

function record({ results, progress }: Batch, row: Position, key: RowKey | undefined, outcome: Outcome): void {
  results.record(row, key, outcome);
  progress.count(row, outcome);
}

async function finish({ results, progress }: Batch, out: string): Promise<void> {
  const removed = await results.finish();
  if (removed > 0) progress.say(`Results of ${removed} changed or removed rows are kept in ${results.removedPath}.`);
  progress.say(`${progress.summary()}. The results are in ${out}.`);
  if (progress.left > 0) progress.say("Runs in flight carry on. Repeat the command to collect them and run the rest.");
  else if (progress.failed > 0) progress.say("Repeat the command to try the failed rows again.");
}

/** The file is read twice and as the batch goes, so an edit would put results beside the wrong rows. */
function watchForChange(path: string): () => void {
  const before = statSync(path);
  return () => {
    const now = statSync(path);
    if (now.mtimeMs !== before.mtimeMs || now.size !== before.size)
      throw new Error(`${path} changed while it was being read.`);
  };
}
