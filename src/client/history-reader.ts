import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { PipelineEvent } from "../protocol/events.js";
import { stageOfPath } from "../protocol/reuse.js";
import { applyEntry } from "../protocol/state/apply-entry.js";
import { newRunState } from "../protocol/state/run-state.js";
import { type Reading, readRun } from "../temporal/history-entries.js";
import { type RunRef, throughOutage } from "../temporal/history-pages.js";
import { Position } from "./cursor.js";
import { ProviderLane } from "./provider-lane.js";

export interface Delivery {
  event: PipelineEvent;
  /** Of the history that it came from. */
  prefix: string;
  /** The model that the stage is asking. */
  model?: string;
}

/** What the readers of a run and of its children share. */
export interface Feed {
  client: Client;
  follow: boolean;
  /** What an earlier read has delivered. */
  after: Position;
  deliver(delivery: Delivery): void;
  fail(error: unknown): void;
}

interface Child {
  ref: Required<RunRef>;
  label: string;
  stop: AbortController;
  done?: Promise<void>;
}

/** Turns one run's history into events, with its children's among them. */
export class HistoryReader {
  private readonly state = newRunState("");
  private readonly position = new Position();
  private readonly lane?: ProviderLane;
  private readonly children = new Map<string, Child[]>();
  private closed = false;

  constructor(
    private readonly feed: Feed,
    private readonly ref: RunRef,
    private readonly prefix: string,
    private readonly pipeline: Pipeline | undefined,
  ) {
    if (!pipeline || !feed.follow) return;
    this.lane = new ProviderLane(pipeline, this.state, (report) => {
      for (const event of applyEntry(this.state, { type: "report", report }, Date.now())) this.emit(event);
    });
  }

  async read(signal: AbortSignal): Promise<void> {
    const { client, follow } = this.feed;
    const stopChildren = (): void => {
      for (const child of [...this.children.values()].flat()) child.stop.abort();
    };
    signal.addEventListener("abort", stopChildren);
    try {
      for await (const readings of readRun(client, this.ref, { follow, signal, patient: follow })) {
        for (const reading of readings) await this.take(reading);
        if (this.closed) return;
        if (!this.caughtUp) continue;
        this.lane?.sync();
        for (const child of [...this.children.values()].flat()) void this.open(child);
      }
      await Promise.all([...this.children.values()].flat().map(({ done }) => done));
    } catch (error) {
      if (!signal.aborted || !this.prefix) throw error;
      // The parent has ended without this child, so its stages end here.
      await this.take({ entry: { type: "closed", completed: false }, at: Date.now() });
    } finally {
      signal.removeEventListener("abort", stopChildren);
      stopChildren();
      this.lane?.stop();
    }
  }

  /** Until then nothing is delivered, and the children of stages that have ended need not be read. */
  private get caughtUp(): boolean {
    return (this.position.seen.get(this.prefix) ?? 0) >= (this.feed.after.seen.get(this.prefix) ?? 0);
  }

  private async take(reading: Reading): Promise<void> {
    if ("start" in reading) this.state.pipeline = reading.start.pipeline;
    else if ("child" in reading) {
      const { label, ...ref } = reading.child;
      const siblings = this.children.get(stageOfPath(label)) ?? [];
      this.children.set(stageOfPath(label), [...siblings, { ref, label, stop: new AbortController() }]);
    } else {
      this.closed = reading.entry.type === "closed";
      for (const event of applyEntry(this.state, reading.entry, reading.at)) {
        const ending = event.kind === "stage:end" || event.kind === "stage:error";
        if (ending && this.children.has(event.stageId)) await this.finishChildren(event.stageId);
        this.emit(event);
      }
    }
  }

  private async finishChildren(stageId: string): Promise<void> {
    const children = this.caughtUp ? (this.children.get(stageId) ?? []) : [];
    await Promise.all(
      children.map(async (child) => {
        const done = this.open(child);
        if (this.closed && this.feed.follow && (await this.isRunning(child))) child.stop.abort();
        await done;
      }),
    );
    this.children.delete(stageId);
  }

  private async isRunning({ ref }: Child): Promise<boolean> {
    const { status } = await throughOutage(() =>
      this.feed.client.workflow.getHandle(ref.workflowId, ref.runId).describe(),
    );
    return status.name === "RUNNING";
  }

  private open(child: Child): Promise<void> {
    const stage = this.pipeline?.stages.get(stageOfPath(child.label));
    const pipeline = stage?.kind === "child" ? stage.pipeline : undefined;
    child.done ??= new HistoryReader(this.feed, child.ref, `${this.prefix}${child.label}/`, pipeline)
      .read(child.stop.signal)
      .catch((error: unknown) => {
        // A child closes before its parent does, so Temporal also forgets it sooner.
        if (!(error instanceof WorkflowNotFoundError)) this.feed.fail(error);
      });
    return child.done;
  }

  private emit(own: PipelineEvent): void {
    const { prefix, position, feed } = this;
    if (prefix && !("stageId" in own)) return;
    const model = "stageId" in own ? this.state.stages.get(own.stageId)?.report.model : undefined;
    let event = prefix && "stageId" in own ? { ...own, stageId: prefix + own.stageId } : own;
    if (prefix && "approvalId" in event) event = { ...event, approvalId: prefix + event.approvalId };
    const due = this.caughtUp;
    const before = event.kind === "stage:llm-text-delta" ? position.textSeen(event.stageId, event.attempt) : 0;
    position.advance(event, prefix);
    if (!due) return;
    if (event.kind === "stage:llm-text-delta") {
      const delta = event.delta.slice(Math.max(0, feed.after.textSeen(event.stageId, event.attempt) - before));
      if (!delta) return;
      event = { ...event, delta };
    }
    feed.deliver({ event, prefix, model });
  }
}
