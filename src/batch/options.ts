import { z } from "zod";
import type { Remedy } from "./batch-error.js";
import type { RowsOptions } from "./row.js";
import type { BatchRunOptions } from "./run-batch.js";

export interface BatchOptions<Given = unknown> extends RowsOptions, BatchRunOptions {
  /** The path of a CSV, JSONL or JSON file, or the inputs themselves, which are read to their end before any run. */
  rows: string | Iterable<Given> | AsyncIterable<Given>;
  /** The path of the results file, which is also the record of what is finished. */
  out: string;
}

export const OPTION_ADVICE: Record<Remedy, string> = {
  "choose-results-file": "Choose another `out`.",
  "name-results-jsonl": "Give `out` a name that ends in .jsonl.",
  "name-encoding": 'Save the file as UTF-8, or name its encoding, as in encoding: "windows-1252".',
  "name-decimal": 'Say which with decimal: "." or ",".',
  "name-date-order": 'Say which with dateOrder: "dmy" or "mdy".',
  "keep-or-redo": 'Pass onNewVersion: "keep" to keep those results, or "redo" to run those rows again.',
  "use-real-workers": "Give the workers an API key, or try the simulator with another `out`.",
};

const isRows = (rows: unknown): boolean => Symbol.iterator in Object(rows) || Symbol.asyncIterator in Object(rows);

const checked = z.object({
  rows: z.custom(isRows, "expected the path of a file, or an iterable of inputs"),
  out: z.string().min(1),
  concurrency: z.int().min(1).optional(),
  onNewVersion: z.enum(["keep", "redo"]).optional(),
  encoding: z.string().optional(),
  delimiter: z.string().min(1).optional(),
  decimal: z.enum([".", ","]).optional(),
  dateOrder: z.enum(["dmy", "mdy"]).optional(),
});

/** For callers that no compiler checks: a misspelt choice would be taken for the other one, and paid for. */
export function checkOptions(options: unknown): void {
  const [issue] = checked.safeParse(options).error?.issues ?? [];
  if (issue) throw new TypeError(`runBatch(): ${issue.path.join(".") || "options"}: ${issue.message}.`);
}
