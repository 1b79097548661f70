import type { Client } from "@temporalio/client";
import type { Entry } from "../protocol/facts.js";
import type { RunState } from "../protocol/state/run-state.js";
import type { Undo } from "../protocol/undo.js";
import { readRun } from "../temporal/history-entries.js";
import type { RunRef } from "../temporal/history-pages.js";

/** An undo that failed for good, so that the effect of the stage at `path` may still stand. */
export interface FailedUndo {
  path: string;
  code: string;
  message: string;
}

/** A run's history has every undo below it, also those in the items of large maps, of which it has no events. */
export async function readFailedUndos(client: Client, ref: RunRef, { stages }: RunState): Promise<FailedUndo[]> {
  if (![...stages.values()].some(({ report }) => report.undo === "failed")) return [];
  const failed = new Map<string, FailedUndo>();
  for await (const readings of readRun(client, ref)) {
    for (const undo of readings.flatMap((reading) => ("entry" in reading ? undosIn(reading.entry) : []))) {
      if (undo.outcome !== "failed") continue;
      const { code = "error", message = "" } = undo.error ?? {};
      failed.set(undo.path, { path: undo.path, code, message });
    }
  }
  return [...failed.values()];
}

function undosIn(entry: Entry): Undo[] {
  if (entry.type === "handed-over") return entry.undos;
  return entry.type === "report" ? entry.report.facts.filter((fact) => fact.type === "undo") : [];
}
