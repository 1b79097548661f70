import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@temporalio/client";
import { tsToMs } from "@temporalio/common/time";
import pMap from "p-map";
import { describeIfOpen, type OpenRun, openRunsOf, REQUESTS_AT_ONCE } from "../client/open-runs.js";
import { MEMO, RESERVED_PREFIX } from "../protocol/wire.js";

export interface QuietRun extends OpenRun {
  /** The Temporal run id of the run at the top. */
  rootRunId: string;
  /** Its workflow task does not end, as when a `local` stage is held, so it can answer no query. */
  isStuck: boolean;
}

const LOOK_EVERY_MS = 20;
/** What Temporal and the worker owe a run is waited for this long at least, as a busy machine is slow with it. */
const ENGINE_PATIENCE_MS = 10_000;
/** A timer up to this long is waited for. The engine sets such ones for itself. */
const SHORT_TIMER_MS = 1_000;
const RECENT_EVENTS = 200;

/** Finds the moments at which no open run has anything to do but wait. */
export class QuietRuns {
  /** The ids that the environment's client has started. A search finds a new run only after a while. */
  readonly started = new Set<string>();
  /** When each piece of work was first seen, so that one which is held is waited for only once. */
  private readonly firstSeen = new Map<string, number>();

  constructor(private readonly taskQueue: string) {}

  /** Resolves with the open runs once two looks in a row have found them idle and unchanged. */
  async wait(client: Client, heldAfterMs: number): Promise<QuietRun[]> {
    for (let before: string | undefined; ; await sleep(LOOK_EVERY_MS)) {
      const runs = await this.look(client, heldAfterMs);
      const ids = new Set(runs.map(({ description }) => description.runId));
      // Every run is looked at, so that stages which are held at the same time use up their patience together.
      const isBusy = runs.map((run) => this.hasWork(run, ids, heldAfterMs)).includes(true);
      const now = runs
        .map(({ description, isStuck }) => `${description.runId} ${isStuck || description.historyLength}`)
        .sort()
        .join();
      if (!isBusy && now === before) {
        const expectsNews = (run: QuietRun): Promise<boolean> => this.expectsNews(client, run);
        if (!(await pMap(runs, expectsNews, { concurrency: REQUESTS_AT_ONCE })).includes(true)) {
          if (await this.areUnchanged(client, runs)) return runs;
        }
      }
      before = isBusy ? undefined : now;
    }
  }

  private async look(client: Client, heldAfterMs: number): Promise<QuietRun[]> {
    const query = `TaskQueue = ${JSON.stringify(this.taskQueue)} AND ExecutionStatus = "Running"`;
    const roots = new Set(this.started);
    for await (const { workflowId, type, memo } of client.workflow.list({ query })) {
      if (!memo?.[MEMO.child] && !type.startsWith(RESERVED_PREFIX)) roots.add(workflowId);
    }
    const treeOf = async (workflowId: string): Promise<QuietRun[]> => {
      const root = await describeIfOpen(client, workflowId);
      if (!root) {
        this.started.delete(workflowId);
        return [];
      }
      return (await openRunsOf(client, root)).map((run) => {
        const { runId, raw } = run.description;
        const task = `${runId} task`;
        if (!raw.pendingWorkflowTask) this.firstSeen.delete(task);
        const patience = Math.max(heldAfterMs, ENGINE_PATIENCE_MS);
        const isStuck = Boolean(raw.pendingWorkflowTask) && !this.isRecent(task, patience);
        return { ...run, rootRunId: root.runId, isStuck };
      });
    };
    return (await pMap(roots, treeOf, { concurrency: REQUESTS_AT_ONCE })).flat();
  }

  private hasWork({ description: { runId, raw }, isStuck }: QuietRun, open: Set<string>, heldAfterMs: number): boolean {
    const activities = (raw.pendingActivities ?? []).map(({ activityId, lastStartedTime, attempt }) =>
      lastStartedTime || (attempt ?? 1) > 1
        ? this.isRecent(`${runId} running ${activityId}`, heldAfterMs)
        : this.isRecent(`${runId} queued ${activityId}`, Math.max(heldAfterMs, ENGINE_PATIENCE_MS)),
    );
    // Such a child is about to start, or its parent is about to hear that it has closed.
    const awaitsChild = (raw.pendingChildren ?? []).some((child) => !open.has(child.runId ?? ""));
    return activities.includes(true) || awaitsChild || (Boolean(raw.pendingWorkflowTask) && !isStuck);
  }

  /** Whether a signal or a cancel is on its way to another run, or a short timer is set. Only history shows these. */
  private async expectsNews(client: Client, { description: { workflowId, runId } }: QuietRun): Promise<boolean> {
    const { history } = await client.workflowService.getWorkflowExecutionHistoryReverse({
      namespace: client.options.namespace,
      execution: { workflowId, runId },
      maximumPageSize: RECENT_EVENTS,
    });
    const settled = new Set<string>();
    // The newest event comes first, so an outcome comes before what it is the outcome of.
    return (history?.events ?? []).some((event) => {
      const timerEnd = event.timerFiredEventAttributes ?? event.timerCanceledEventAttributes;
      const delivery =
        event.externalWorkflowExecutionSignaledEventAttributes ??
        event.signalExternalWorkflowExecutionFailedEventAttributes ??
        event.externalWorkflowExecutionCancelRequestedEventAttributes ??
        event.requestCancelExternalWorkflowExecutionFailedEventAttributes;
      settled.add(String(timerEnd?.startedEventId ?? delivery?.initiatedEventId));
      const timer = event.timerStartedEventAttributes;
      const isDueSoon =
        event.signalExternalWorkflowExecutionInitiatedEventAttributes ??
        event.requestCancelExternalWorkflowExecutionInitiatedEventAttributes ??
        (timer && tsToMs(timer.startToFireTimeout) <= SHORT_TIMER_MS);
      return Boolean(isDueSoon) && !settled.has(String(event.eventId));
    });
  }

  /** News that arrived while the histories were read has left no trace in them, but has made one longer. */
  private async areUnchanged(client: Client, runs: QuietRun[]): Promise<boolean> {
    const isUnchanged = async ({ description: { workflowId, runId, historyLength }, isStuck }: QuietRun) =>
      isStuck || (await describeIfOpen(client, workflowId, runId))?.historyLength === historyLength;
    return !(await pMap(runs, isUnchanged, { concurrency: REQUESTS_AT_ONCE })).includes(false);
  }

  private isRecent(work: string, patienceMs: number): boolean {
    const since = this.firstSeen.get(work) ?? Date.now();
    this.firstSeen.set(work, since);
    return Date.now() - since < patienceMs;
  }
}
