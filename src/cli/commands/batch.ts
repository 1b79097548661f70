import { type BatchOptions, type Remedy, runBatch } from "../../batch/index.js";
import { connect } from "../../client/index.js";
import { existingFile } from "../existing-file.js";
import { EXIT } from "../exit-codes.js";
import { interruption } from "../interruption.js";
import { BatchProgress } from "../terminal/batch-progress.js";
import { oneLine } from "../terminal/plain-text.js";

type Flags = Omit<BatchOptions, "rows" | "observer" | "advice" | "signal">;

const ADVICE: Record<Remedy, string> = {
  "choose-results-file": "Choose another --out.",
  "name-results-jsonl": "Give --out a name that ends in .jsonl.",
  "name-encoding": 'Save as "CSV UTF-8", or name the encoding: --encoding windows-1252.',
  "name-decimal": "Say which with --decimal . or --decimal ,",
  "name-date-order": "Say which with --date-order dmy or mdy",
  "keep-or-redo": [
    "Repeat the command with one of:",
    "  --on-new-version keep   keep those results, and run only the other rows",
    "  --on-new-version redo   run those rows again, reusing the stages that have not changed",
  ].join("\n"),
  "use-real-workers": "Give the workers an API key, or try the simulator with another --out.",
};

export async function batch(pipeline: string, rows: string, flags: Flags): Promise<number> {
  existingFile(rows);
  await using client = await connect({ onNoWorker: (message) => console.error(oneLine(message)) });
  using observer = new BatchProgress(flags.out);
  const signal = interruption();
  try {
    const { tally } = await runBatch(client, pipeline, { ...flags, rows, observer, advice: ADVICE, signal });
    if (tally.left > 0) return EXIT.interrupted;
    return tally.failed > 0 ? EXIT.runFailed : EXIT.ok;
  } catch (error) {
    if (signal.aborted && error === signal.reason) return EXIT.interrupted;
    throw error;
  }
}
