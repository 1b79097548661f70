import { pMapIterable } from "p-map";
import type { RunStatus } from "../client/index.js";
import type { RowContext, RowRunner, RowToRun } from "./row-runner.js";
import { redoNumber, rowRunId, standingOf } from "./versions.js";

/**
 * Rows start in order, so the runs that a command left belong to the first rows that have no result. The search ends
 * after this many rows in a row without a run. One that lies further on still stops the batch when its row is reached.
 */
const MAX_GAP = 1_000;

/** The other versions that have runs of these rows, in flight or completed, which no command has recorded. */
export async function unrecordedVersions(
  rows: AsyncIterable<RowToRun>,
  runner: RowRunner,
  { pipeline, results, signal }: RowContext,
  concurrency: number,
): Promise<Set<string>> {
  const versions = new Set<string>();
  const find = ({ key, earlier }: RowToRun): Promise<RunStatus | undefined> =>
    runner.find(rowRunId(results.batch, key, redoNumber(earlier?.runId)));
  let gap = 0;
  for await (const run of pMapIterable(rows, find, { concurrency })) {
    signal.throwIfAborted();
    gap = run ? 0 : gap + 1;
    if (gap >= MAX_GAP) break;
    // A run that failed has no result to keep: it is tried again under today's version.
    if (run?.version === undefined || (run.state !== "running" && run.state !== "completed")) continue;
    const standing = standingOf({ version: run.version, simulated: run.usage.simulated }, pipeline);
    if (standing === "other-version") versions.add(run.version);
  }
  return versions;
}
