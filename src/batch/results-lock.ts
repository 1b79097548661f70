import { existsSync } from "node:fs";
import { realpath, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { BatchError } from "./batch-error.js";

export interface ResultsLock extends AsyncDisposable {
  /** The results file with links resolved, so that replacing it keeps them. */
  path: string;
  /** Aborts if another command took the lock over, as it may while this one is suspended. */
  lost: AbortSignal;
}

/** A killed command's lock is taken over after this long. */
const STALE_MS = 5_000;
const RETRY_MS = 250;

/** Makes this command the only writer of a results file, which must be an ordinary file and not the rows file. */
export async function lockResults(out: string, rows?: string): Promise<ResultsLock> {
  if (/\.(csv|tsv|xlsx?)$/i.test(out) && !existsSync(out))
    throw new BatchError("Results are JSON lines, which a spreadsheet would misread.", "name-results-jsonl");
  if (!existsSync(dirname(out))) throw new Error(`The folder of ${out} does not exist.`);
  if (existsSync(out)) {
    const [target, source] = await Promise.all([stat(out), rows ? stat(rows) : undefined]);
    if (!target.isFile())
      throw new BatchError(`${out} is not a file, which could be read back to resume.`, "choose-results-file");
    if (target.ino === source?.ino && target.dev === source.dev)
      throw new BatchError(`${out} is the rows file.`, "choose-results-file");
  }
  const path = existsSync(out) ? await realpath(out) : join(await realpath(dirname(out)), basename(out));
  // Not at the top: loading it patches `fs` and listens for signals, which a client without batches should be spared.
  const { lock } = await import("proper-lockfile");
  const lost = new AbortController();
  try {
    const release = await lock(path, {
      realpath: false,
      stale: STALE_MS,
      // The library may date a new lock up to a second ahead.
      retries: { retries: (STALE_MS + 2_000) / RETRY_MS, factor: 1, minTimeout: RETRY_MS },
      onCompromised: (cause) => lost.abort(new Error(`Another restage batch took over ${out}.`, { cause })),
    });
    return {
      path,
      lost: lost.signal,
      [Symbol.asyncDispose]: async () => (lost.signal.aborted ? undefined : release()),
    };
  } catch (cause) {
    if (!(cause instanceof Error && "code" in cause && cause.code === "ELOCKED")) throw cause;
    throw new BatchError(
      `Another restage batch is writing ${out}, which is locked until it ends.`,
      "choose-results-file",
      { cause },
    );
  }
}
