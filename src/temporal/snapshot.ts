import type { Client } from "@temporalio/client";
import type { Plan } from "../protocol/plan.js";
import { applyEntry } from "../protocol/state/apply-entry.js";
import { newRunState, type RunState } from "../protocol/state/run-state.js";
import { type RunStart, readRun } from "./history-entries.js";
import { historyPages, type RunRef, runNotFound } from "./history-pages.js";
import { describeChain, type HistoryFailure, isMissingPayload } from "./storage-errors.js";

export async function readStart(client: Client, ref: RunRef): Promise<RunStart> {
  for await (const [first] of readRun(client, ref, { pageSize: 1 })) {
    if (first && "start" in first) return first.start;
  }
  throw runNotFound(client, ref);
}

/** A run's plan, if it has one yet. Only the start of its history is read. */
export async function readPlan(client: Client, ref: RunRef): Promise<Plan | undefined> {
  for await (const readings of readRun(client, ref, { pageSize: 4 })) {
    for (const reading of readings)
      if ("entry" in reading && reading.entry.type === "planned") return reading.entry.plan;
  }
  return undefined;
}

export interface RunSnapshot {
  start: RunStart;
  state: RunState;
  /** Set when a payload's file is gone. The state is then as if what that payload told had not happened. */
  incomplete?: boolean;
}

/** A run as its history now stands. */
export async function readSnapshot(client: Client, ref: RunRef): Promise<RunSnapshot> {
  const state = newRunState("");
  let start: RunStart | undefined;
  let incomplete = false;
  const skips = (error: unknown): boolean => {
    incomplete ||= isMissingPayload(error);
    return isMissingPayload(error);
  };
  for await (const readings of readRun(client, ref, { skips })) {
    for (const reading of readings) {
      if ("start" in reading) start = reading.start;
      else if ("entry" in reading) applyEntry(state, reading.entry, reading.at);
    }
  }
  if (!start) throw runNotFound(client, ref);
  state.pipeline = start.pipeline;
  return { start, state, incomplete };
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

/** Why workers cannot move the run on, if its last workflow task failed. Temporal repeats such a task for ever. */
export async function workflowTaskFailure(client: Client, ref: RunRef): Promise<string | undefined> {
  let failure: HistoryFailure;
  for await (const events of historyPages(client, ref)) {
    for (const event of events) {
      if (event.workflowTaskCompletedEventAttributes) failure = undefined;
      else failure = event.workflowTaskFailedEventAttributes?.failure ?? failure;
    }
  }
  return failure ? describeChain(failure) : undefined;
}
