import { setMaxListeners } from "node:events";
import type { RestageClient } from "../client/index.js";
import type { PipelineDescription } from "../protocol/wire.js";
import { countApprovals } from "./approvals.js";
import { runRows } from "./auto-concurrency.js";
import type { BatchError, Remedy } from "./batch-error.js";
import { type Outcome, type RowKey, rowKeys, type StoredLine } from "./result-line.js";
import { ResultsFile } from "./results-file.js";
import type { ResultsLock } from "./results-lock.js";
import type { Row, Rows } from "./row.js";
import { type RowContext, RowRunner, type RowToRun } from "./row-runner.js";
import { type BatchObserver, Tally } from "./tally.js";
import { unrecordedVersions } from "./unrecorded-runs.js";
import {
  runIdPrefix,
  simulatedRedo,
  standingOf,
  type VersionChoice,
  versionsDiffer,
  wouldLoseRealAnswer,
} from "./versions.js";

export interface BatchRunOptions {
  /** Runs in flight. Default: from 20 to 500, as many as make the batch quicker. */
  concurrency?: number;
  /** Default: a batch that has results or runs of another version throws before it starts a run. */
  onNewVersion?: VersionChoice;
  /** Stops the batch. Runs in flight go on, and are left for the next time. */
  signal?: AbortSignal;
  observer?: BatchObserver;
  /** The sentence for each remedy, which is added to messages. Default: one that names these options. */
  advice?: Record<Remedy, string>;
}

interface OpenedBatch {
  client: RestageClient;
  pipeline: PipelineDescription;
  rows: Rows;
  lock: ResultsLock;
}

type Job = OpenedBatch & BatchRunOptions & RowContext & { tally: Tally };

const LOOKUPS_AT_ONCE = 20;

export async function runOpenedBatch(batch: OpenedBatch, options: BatchRunOptions): Promise<Tally> {
  const { client, pipeline, lock } = batch;
  const { observer, concurrency } = options;
  const results = await ResultsFile.open(lock.path, pipeline.id);
  const tally = new Tally(pipeline.version);
  const over = new AbortController();
  const signal = AbortSignal.any([over.signal, lock.lost, ...(options.signal ? [options.signal] : [])]);
  // Every run in flight listens to it.
  setMaxListeners(0, signal);
  const job: Job = { ...options, ...batch, results, tally, signal, notice: (text) => observer?.notice?.(text) };
  const runner = new RowRunner(job);
  const runRow = async (row: RowToRun): Promise<Outcome> => count(job, row, await runner.run(row));

  const refusal = await takeStock(job).catch((error: unknown) => {
    results.abandon();
    throw error;
  });
  let started = false;
  try {
    if (refusal) throw refusal;
    if (!options.onNewVersion && !results.isNew) {
      const versions = await unrecordedVersions(rowsToRun(job), runner, job, concurrency ?? LOOKUPS_AT_ONCE);
      if (versions.size > 0) throw versionsDiffer("runs", versions, pipeline);
    }
    started = true;
    observer?.started?.(tally);
    using _approvals = countApprovals(client, runIdPrefix(results.batch), tally);
    await runRows(rowsToRun(job), runRow, { concurrency, signal });
  } catch (error) {
    if (error === refusal || !signal.aborted) throw error;
  } finally {
    over.abort();
    lock.lost.throwIfAborted();
    const removed = await results.finish();
    if (removed > 0) tally.removed = { count: removed, path: results.removedPath };
    if (started) observer?.ended?.(tally);
  }
  return tally;
}

/**
 * A first pass, which pays for nothing: it finds the rows that are finished and those that cannot be read. It returns
 * the reason, if there is one, why the results in the file forbid going on.
 */
async function takeStock(job: Job): Promise<BatchError | undefined> {
  const { pipeline, rows, results, tally, onNewVersion, advice } = job;
  for (const notice of rows.notices) job.notice(notice);
  const otherVersions = new Set<string>();
  let losesRealAnswers = false;
  const [keyOf, faceValueKeyOf] = [rowKeys(), rowKeys()];
  for await (const row of rows.read()) {
    tally.total++;
    let earlier = "input" in row ? results.claim(row, keyOf(row.input)) : undefined;
    if (row.atFaceValue !== undefined) {
      const key = faceValueKeyOf(row.atFaceValue);
      if (earlier?.status !== "completed") earlier = claimFaceValue(job, row, key) ?? earlier;
    }
    if ("problem" in row && !earlier) {
      const message = row.remedy && advice ? `${row.problem} ${advice[row.remedy]}` : row.problem;
      const outcome: Outcome = { status: "failed", error: { code: "invalid_row", message, column: row.column } };
      results.record(row, undefined, outcome);
      count(job, row, outcome);
      continue;
    }
    if (earlier?.status !== "completed") continue;
    const standing = standingOf(earlier, pipeline);
    if (stands(job, earlier)) tally.countReused(earlier);
    else if (standing === "simulated") tally.simulatedToReplace++;
    else {
      otherVersions.add(earlier.version ?? "");
      losesRealAnswers ||= wouldLoseRealAnswer(earlier, pipeline);
    }
  }
  if (tally.atFaceValue > 0) job.notice(faceValuesKept(tally.atFaceValue));
  if (!onNewVersion && otherVersions.size > 0) return versionsDiffer("results", otherVersions, pipeline);
  return losesRealAnswers ? simulatedRedo() : undefined;
}

/** A row that was paid for before its column settled how to read it keeps that result, unless it would be replaced anyway. */
function claimFaceValue(
  { results, pipeline, onNewVersion, tally }: Job,
  row: Row,
  key: RowKey,
): StoredLine | undefined {
  const paid = results.peek(key);
  const standing = paid && standingOf(paid, pipeline);
  if (standing !== "current" && (standing !== "other-version" || onNewVersion === "redo")) return undefined;
  tally.atFaceValue++;
  return results.claim(row, key);
}

function faceValuesKept(count: number): string {
  return (
    `Kept ${count} of the earlier results, although a number or date in their rows was read without regard to its ` +
    "column, which says otherwise. Name the decimal mark or the date order to run those rows again."
  );
}

/** Whether a row that has this line is finished. */
function stands({ pipeline, onNewVersion }: Job, earlier: RowToRun["earlier"]): boolean {
  if (earlier?.status !== "completed") return false;
  const standing = standingOf(earlier, pipeline);
  return standing === "current" || (standing === "other-version" && onNewVersion === "keep");
}

async function* rowsToRun(job: Job): AsyncGenerator<RowToRun> {
  const keyOf = rowKeys();
  for await (const row of job.rows.read()) {
    if (job.signal.aborted) return;
    job.rows.checkUnchanged();
    if ("problem" in row) continue;
    const key = keyOf(row.input);
    const earlier = job.results.lineOf(row);
    if (!stands(job, earlier)) yield { ...row, key, earlier };
  }
  job.rows.checkUnchanged();
}

function count({ tally, observer }: Job, row: Pick<RowToRun, "row" | "line">, outcome: Outcome): Outcome {
  tally.count(outcome);
  observer?.rowEnded?.(row, outcome, tally);
  return outcome;
}
