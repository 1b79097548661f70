import type { Client } from "@temporalio/client";
import { applyEntry } from "../protocol/state/apply-entry.js";
import { newRunState, type RunState } from "../protocol/state/run-state.js";
import { type RunStart, readRun } from "./history-entries.js";
import { type RunRef, runNotFound } from "./history-pages.js";

export async function readStart(client: Client, ref: RunRef): Promise<RunStart> {
  for await (const [first] of readRun(client, ref, { pageSize: 1 })) {
    if (first && "start" in first) return first.start;
  }
  throw runNotFound(client, ref);
}

/** A run's state as its history now stands. */
export async function readState(client: Client, ref: RunRef): Promise<RunState> {
  const state = newRunState("");
  for await (const readings of readRun(client, ref)) {
    for (const reading of readings) {
      if ("start" in reading) state.pipeline = reading.start.pipeline;
      else if ("entry" in reading) applyEntry(state, reading.entry, reading.at);
    }
  }
  return state;
}

/** The run that a reset has put in the place of `ref`, if there is one. */
export async function resetSuccessor(client: Client, ref: Required<RunRef>): Promise<string | undefined> {
  const newest = await client.workflow.getHandle(ref.workflowId).describe();
  if (newest.runId === ref.runId) return undefined;
  const [before, after] = await Promise.all([
    readStart(client, ref),
    readStart(client, { ...ref, runId: newest.runId }),
  ]);
  return before.origin === after.origin ? newest.runId : undefined;
}
