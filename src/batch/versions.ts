import { totalTokens } from "../protocol/usage.js";
import type { PipelineDescription } from "../protocol/wire.js";
import { BatchError } from "./batch-error.js";
import { keyText, type RowKey, type StoredLine } from "./result-line.js";

/** What becomes of a row whose result another version made: it stands, or the row is run again. */
export type VersionChoice = "keep" | "redo";

/** What a row's completed result is worth to today's workers. */
export type Standing = "current" | "other-version" | "simulated";

export function standingOf(result: Pick<StoredLine, "version" | "simulated">, today: PipelineDescription): Standing {
  if (result.simulated && !today.simulated) return "simulated";
  return (result.version ?? today.version) === today.version ? "current" : "other-version";
}

/** Whether a redo would put a made-up answer in the place of one that was paid for. */
export function wouldLoseRealAnswer(
  result: Pick<StoredLine, "simulated" | "usage">,
  today: PipelineDescription,
): boolean {
  return today.simulated === true && !result.simulated && totalTokens(result.usage) > 0;
}

export function versionsDiffer(what: string, versions: Iterable<string>, today: PipelineDescription): BatchError {
  const earlier = [...versions].map((version) => `version "${version}"`).join(" and ");
  const message = `This batch has ${what} of ${earlier} of "${today.id}", and the workers now run version "${today.version}".`;
  return new BatchError(message, "keep-or-redo");
}

export function simulatedRedo(): BatchError {
  const message = "The workers use a simulator, so a redo would replace real results with made-up ones.";
  return new BatchError(message, "use-real-workers");
}

export function runIdPrefix(batch: string): string {
  return `batch-${batch}-`;
}

/**
 * A row's runs have ids that any later command can work out, which is how it joins them. A completed run keeps its
 * id, so each redo takes the next number. The first run has none, and `redo` is 0 for it.
 */
export function rowRunId(batch: string, key: RowKey, redo: number): string {
  return `${runIdPrefix(batch)}${keyText(key)}${redo > 0 ? `-redo${redo}` : ""}`;
}

/** The number that `rowRunId` was given for this id. */
export function redoNumber(runId: string | undefined): number {
  return Number(/-redo(\d+)$/.exec(runId ?? "")?.[1] ?? 0);
}
