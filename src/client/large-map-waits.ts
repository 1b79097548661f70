// The items of a large map have no events in their parent, so what they wait for is looked up when somebody asks.
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, WorkflowExecutionDescription } from "@temporalio/client";
import pMap from "p-map";
import { applyEntry } from "../protocol/state/apply-entry.js";
import type { OpenApproval } from "../protocol/state/approvals.js";
import { newRunState } from "../protocol/state/run-state.js";
import { MEMO } from "../protocol/wire.js";
import { readRun } from "../temporal/history-entries.js";
import { abortable } from "../temporal/retries.js";
import { describeIfOpen, ignoreNotFound, type OpenRun, openRunsOf, REQUESTS_AT_ONCE } from "./open-runs.js";

/** A wait under the path by which the run at the top takes its answer or event, and when its stage began. */
export interface ItemWait {
  wait: OpenApproval;
  since: number;
}

/** What an earlier look has read of each run, which holds for as long as its history has the same length. */
type Readings = Map<string, { historyLength: number; waits: ItemWait[] }>;

const FIRST_PAUSE_MS = 1_000;
const LONGEST_PAUSE_MS = 10_000;
const byPath = new Intl.Collator("en", { numeric: true });

/** What waits in the large maps of an open run, at any depth. Only the histories of the runs that wait are read. */
export async function largeMapWaits(
  client: Client,
  top: WorkflowExecutionDescription,
  readings: Readings = new Map(),
): Promise<ItemWait[]> {
  const waiting = (await openRunsOf(client, top)).filter(({ inLargeMap, description }) => {
    const ids = description.memo?.[MEMO.waiting];
    return inLargeMap && Array.isArray(ids) && ids.length > 0;
  });
  const earlier = new Map(readings);
  readings.clear();
  const read = async (run: OpenRun): Promise<ItemWait[]> => {
    const { runId, historyLength } = run.description;
    const known = earlier.get(runId);
    const waits =
      known?.historyLength === historyLength ? known.waits : await waitsOf(client, run).catch(ignoreNotFound);
    if (waits) readings.set(runId, { historyLength, waits });
    return waits ?? [];
  };
  const found = await pMap(waiting, read, { concurrency: REQUESTS_AT_ONCE });
  return found.flat().sort((a, b) => byPath.compare(a.wait.approvalId, b.wait.approvalId));
}

async function waitsOf(client: Client, { description, prefix }: OpenRun): Promise<ItemWait[]> {
  const { workflowId, runId, type, startTime } = description;
  const state = newRunState(type);
  const starts = new Map<string, number>();
  for await (const readings of readRun(client, { workflowId, runId })) {
    for (const reading of readings) {
      const events = "entry" in reading ? applyEntry(state, reading.entry, reading.at) : [];
      for (const event of events) if (event.kind === "stage:start") starts.set(event.stageId, event.at);
    }
  }
  return [...state.waiting.values()].map((own) => ({
    wait: { ...own, approvalId: prefix + own.approvalId, stageId: prefix + own.stageId },
    since: starts.get(own.stageId) ?? startTime.getTime(),
  }));
}

/** Tells `listener` what waits in a run's large maps, again and again until it is disposed of. */
export function watchLargeMapWaits(client: Client, runId: string, listener: (waits: ItemWait[]) => void): Disposable {
  const ended = new AbortController();
  const { signal } = ended;
  const readings: Readings = new Map();
  async function look(): Promise<ItemWait[]> {
    const top = await describeIfOpen(client, runId);
    return top ? largeMapWaits(client, top, readings) : [];
  }
  async function watch(): Promise<never> {
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(LONGEST_PAUSE_MS, pause * 1.25)) {
      const began = Date.now();
      // An outage is for the reader of the run's events to report. The next look tries again.
      const waits = await abortable(client, signal, look).catch(() => undefined);
      signal.throwIfAborted();
      if (waits) listener(waits);
      // A wide map is dear to look at, so looking takes at most a fifth of the time.
      await sleep(Math.max(pause, 4 * (Date.now() - began)), undefined, { signal });
    }
  }
  // Only the abort ends it.
  watch().catch(() => undefined);
  return { [Symbol.dispose]: () => ended.abort() };
}
