import type { Client } from "@temporalio/client";
import type { Payload } from "@temporalio/common";
import { tsToMs } from "@temporalio/common/time";
import type { Entry, Planned, Report } from "../protocol/facts.js";
import { childScope } from "../protocol/identity.js";
import { FORMAT } from "../protocol/plan.js";
import { readEvent } from "../protocol/sent-events.js";
import { areUndos } from "../protocol/undo.js";
import {
  ACTIVITY,
  isReport,
  isReportSignal,
  RESERVED_PREFIX,
  type RunOptions,
  SIGNAL,
  WORKFLOW,
} from "../protocol/wire.js";
import { type HistoryEvent, historyPages, type ReadOptions, type RunRef } from "./history-pages.js";
import { decodePayload, localActivityResult } from "./sdk-internals.js";
import { describeChain, isStorageError } from "./storage-errors.js";

/** How a run was started. */
export interface RunStart {
  pipeline: string;
  taskQueue: string;
  options: RunOptions;
  origin: string;
  scope: string;
  at: number;
  /** Decoded on demand, as it may be large. */
  input(): Promise<unknown>;
}

/** What one history event means. `label` is a child's place in its parent: `review`, or `each[3]`. */
export type Reading =
  { start: RunStart } | { entry: Entry; at: number } | { child: Required<RunRef> & { label: string } };

/** Maps the raw events of one run, in order, to what they mean. Most mean nothing to Restage. */
class HistoryInterpreter {
  private readonly activities = new Map<string, { id: string; type: string }>();

  constructor(
    private readonly client: Client,
    private readonly workflowId: string,
  ) {}

  async read(event: HistoryEvent): Promise<Reading | undefined> {
    const at = tsToMs(event.eventTime);
    if (event.workflowExecutionStartedEventAttributes) return { start: await this.start(event, at) };

    const child = event.childWorkflowExecutionStartedEventAttributes;
    if (child && child.workflowType?.name !== WORKFLOW.group) {
      const workflowId = child.workflowExecution?.workflowId ?? "";
      const label = workflowId.slice(workflowId.lastIndexOf("/") + 1);
      return { child: { workflowId, runId: child.workflowExecution?.runId ?? "", label } };
    }
    const entry = await this.entry(event);
    return entry && { entry, at };
  }

  private async start(event: HistoryEvent, at: number): Promise<RunStart> {
    const started = event.workflowExecutionStartedEventAttributes;
    const [input, given] = started?.input?.payloads ?? [];
    const options = (await this.decode<RunOptions | undefined>(given)) ?? {};
    const origin = started?.originalExecutionRunId ?? "";
    return {
      pipeline: started?.workflowType?.name ?? "",
      taskQueue: started?.taskQueue?.name ?? "",
      options,
      origin,
      scope: childScope(this.workflowId, origin, options.child !== undefined),
      at,
      input: () => this.decode(input),
    };
  }

  private async entry(event: HistoryEvent): Promise<Entry | undefined> {
    const signal = event.workflowExecutionSignaledEventAttributes;
    if (signal && isReportSignal(signal.signalName ?? "")) {
      const report = await this.decode<unknown>(signal.input?.payloads?.[0]);
      return isReport(report) ? { type: "report", report } : undefined;
    }
    if (signal?.signalName === SIGNAL.event) {
      const [name, value, origin] = await Promise.all(signal.input?.payloads?.map((each) => this.decode(each)) ?? []);
      const sent = readEvent(name, value, origin);
      return sent && { type: "event", event: sent };
    }
    if (signal?.signalName === SIGNAL.undos) {
      const undos = await this.decode<unknown>(signal.input?.payloads?.[0]);
      return areUndos(undos) ? { type: "handed-over", undos } : undefined;
    }
    const scheduled = event.activityTaskScheduledEventAttributes;
    if (scheduled) {
      const activity = { id: scheduled.activityId ?? "", type: scheduled.activityType?.name ?? "" };
      this.activities.set(String(event.eventId), activity);
      return activity.type.startsWith(RESERVED_PREFIX) ? undefined : { type: "scheduled", step: activity.id };
    }
    const completed = event.activityTaskCompletedEventAttributes;
    const activity = completed && this.activities.get(String(completed.scheduledEventId));
    if (activity) return this.result(activity.type, completed.result?.payloads?.[0], activity.id, false);

    const local = localActivityResult(event);
    if (local) return this.result(local.type, local.result, local.id, true);
    if (event.workflowExecutionCancelRequestedEventAttributes) return { type: "cancelling" };
    if (event.workflowExecutionCompletedEventAttributes) return { type: "closed", completed: true };
    const unfinished =
      event.workflowExecutionFailedEventAttributes ??
      event.workflowExecutionCanceledEventAttributes ??
      event.workflowExecutionTerminatedEventAttributes ??
      event.workflowExecutionTimedOutEventAttributes;
    return unfinished ? { type: "closed", completed: false } : undefined;
  }

  private async result(
    type: string,
    payload: Payload | undefined,
    activityId: string,
    isLocal: boolean,
  ): Promise<Entry | undefined> {
    if (type === ACTIVITY.cancel) return undefined;
    const value = await this.decode<Planned | Report | null>(payload, { activityId, isLocal });
    if (typeof value !== "object" || value === null) return undefined;
    if ("facts" in value) return { type: "report", report: value };
    if (type !== ACTIVITY.plan) return undefined;
    if (value.plan.format > FORMAT)
      throw new Error(`Run "${this.workflowId}" was written by a newer Restage. Upgrade.`);
    const { payloadLimit: _, ...planned } = value;
    return { type: "planned", ...planned };
  }

  private decode<T>(payload: Payload | undefined, activity?: { activityId: string; isLocal: boolean }): Promise<T> {
    const place = { namespace: this.client.options.namespace, workflowId: this.workflowId };
    return decodePayload(
      this.client,
      payload,
      activity ? { type: "activity", ...place, ...activity } : { type: "workflow", ...place },
    );
  }
}

/** What a run's history means, a page at a time. An event that cannot be read ends the reading, unless `skips` says so. */
export async function* readRun(
  client: Client,
  ref: RunRef,
  options: ReadOptions & { skips?(error: unknown): boolean } = {},
): AsyncGenerator<Reading[]> {
  const interpreter = new HistoryInterpreter(client, ref.workflowId);
  for await (const events of historyPages(client, ref, options)) {
    const readings: Reading[] = [];
    for (const event of events) {
      const reading = await interpreter.read(event).catch((error: unknown) => {
        if (options.skips?.(error)) return undefined;
        throw isStorageError(error) ? new Error(`${describeChain(error)}.`, { cause: error }) : error;
      });
      if (reading) readings.push(reading);
    }
    yield readings;
  }
}
