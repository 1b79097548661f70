import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import { pipelineOfLabel } from "../pipeline/children.js";
import type { Pipeline } from "../pipeline/definition.js";
import { type ChunkEvent, isChunkEvent } from "../protocol/chunks.js";
import type { PipelineEvent } from "../protocol/events.js";
import { stageOfPath } from "../protocol/reuse.js";
import { applyEntry } from "../protocol/state/apply-entry.js";
import { newRunState } from "../protocol/state/run-state.js";
import { toolOfLabel } from "../protocol/steps.js";
import { type Reading, readRun } from "../temporal/history-entries.js";
import type { RunRef } from "../temporal/history-pages.js";
import { retryWhileUnavailable } from "../temporal/retries.js";
import type { Backlog } from "./backlog.js";
import { Position } from "./cursor.js";
import type { Delivery } from "./delivery.js";
import { PausingLane } from "./pausing-lane.js";
import { isOutputStage, releasedBy, WHOLE_RUN } from "./public-events.js";

/** What the readers of a run and of its children share. */
export interface Feed {
  client: Client;
  follow: boolean;
  readsChildren: boolean;
  /** What an earlier read has delivered. */
  after: Position;
  backlog: Backlog;
  deliver(delivery: Delivery): void;
  fail(error: unknown): void;
}

interface Child {
  ref: Required<RunRef>;
  label: string;
  stop: AbortController;
  reader?: HistoryReader;
  done?: Promise<void>;
}

/** Where a history stands in the run that is being read. */
interface Place {
  prefix: string;
  /** The runs whose output this one's output is, itself among them. */
  outputOf: readonly string[];
}

/** Turns one run's history into events, with its children's among them. */
export class HistoryReader {
  private readonly state = newRunState("");
  private readonly position = new Position();
  private readonly lane?: PausingLane;
  private readonly children = new Map<string, Child[]>();
  /** The text of each stage's open response, with what an earlier read has delivered of it. */
  private readonly written = new Map<string, string>();
  private closed = false;
  private firstPage?: Promise<unknown>;

  constructor(
    private readonly feed: Feed,
    private readonly ref: RunRef,
    private readonly pipeline: Pipeline | undefined,
    private readonly place: Place = { prefix: "", outputOf: [WHOLE_RUN] },
  ) {
    if (!pipeline || !feed.follow) return;
    this.lane = new PausingLane(pipeline, this.state, feed.backlog, (report) => {
      for (const event of applyEntry(this.state, { type: "report", report }, Date.now())) this.emit(event);
    });
  }

  async read(signal: AbortSignal): Promise<void> {
    const { client, follow, backlog } = this.feed;
    const stopChildren = (): void => {
      for (const child of [...this.children.values()].flat()) child.stop.abort();
    };
    signal.addEventListener("abort", stopChildren);
    try {
      const pages = readRun(client, this.ref, { follow, signal, patient: follow });
      const firstPage = backlog.fetchFirstPage(() => pages.next(), signal);
      this.firstPage = firstPage;
      for (let page = await firstPage; !page.done; page = await pages.next()) {
        for (const reading of page.value) await this.take(reading);
        if (this.closed) return;
        if (!this.caughtUp) continue;
        this.lane?.sync();
        for (const child of [...this.children.values()].flat()) void this.open(child);
        await backlog.drained(signal);
      }
      await Promise.all([...this.children.values()].flat().map(({ done }) => done));
    } catch (error) {
      if (!signal.aborted || !this.place.prefix) throw error;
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
    const { prefix } = this.place;
    return (this.position.seen.get(prefix) ?? 0) >= (this.feed.after.seen.get(prefix) ?? 0);
  }

  private async take(reading: Reading): Promise<void> {
    if ("start" in reading) this.state.pipeline = reading.start.pipeline;
    else if ("child" in reading) {
      if (!this.feed.readsChildren) return;
      const { label, ...ref } = reading.child;
      const siblings = this.children.get(stageOfPath(label)) ?? [];
      this.children.set(stageOfPath(label), [...siblings, { ref, label, stop: new AbortController() }]);
    } else {
      this.closed = reading.entry.type === "closed";
      for (const event of applyEntry(this.state, reading.entry, reading.at)) {
        if (this.followsChildren(event) && this.children.has(event.stageId)) await this.finishChildren(event.stageId);
        if (event.kind === "stage:tool-result" && event.child) await this.finishChildren(event.stageId, event.child);
        for (const chunk of releasedBy(event, this.state)) this.emit(chunk, true);
        this.emit(event);
      }
    }
  }

  /** Whether the children that the event's stage has started so far have closed. Their events come before it. */
  private followsChildren(event: PipelineEvent): event is PipelineEvent & { stageId: string } {
    if (event.kind === "stage:end" || event.kind === "stage:error") return true;
    const plan = event.kind === "stage:progress" ? this.state.stages.get(event.stageId)?.plan : undefined;
    return plan?.kind === "child" && plan.loop !== undefined;
  }

  /** With `label`, only that child. */
  private async finishChildren(stageId: string, label?: string): Promise<void> {
    const all = this.children.get(stageId) ?? [];
    const isMeant = (child: Child): boolean => label === undefined || child.label === label;
    const children = this.caughtUp ? all.filter(isMeant) : [];
    await Promise.all(
      children.map(async (child) => {
        const done = this.open(child);
        if (this.closed && this.feed.follow) {
          // A child that has waited for a slow consumer still gets to show how far it came.
          await Promise.allSettled([child.reader?.firstPage]);
          if (await this.isRunning(child)) child.stop.abort();
        }
        await done;
      }),
    );
    const left = all.filter((child) => !isMeant(child));
    if (left.length > 0) this.children.set(stageId, left);
    else this.children.delete(stageId);
  }

  private async isRunning({ ref }: Child): Promise<boolean> {
    const { status } = await retryWhileUnavailable(() =>
      this.feed.client.workflow.getHandle(ref.workflowId, ref.runId).describe(),
    );
    return status.name === "RUNNING";
  }

  private open(child: Child): Promise<void> {
    if (child.done) return child.done;
    const stageId = stageOfPath(child.label);
    const stage = this.pipeline?.stages.get(stageId);
    const pipeline = stage?.kind === "child" ? stage.pipeline : pipelineOfLabel(stage, child.label);
    const path = this.place.prefix + child.label;
    // What a sub-agent gives is a tool's result, and so is nobody's output.
    const isSubAgent = toolOfLabel(child.label) !== undefined;
    const place = { prefix: `${path}/`, outputOf: isSubAgent ? [] : [path, ...this.outputOf(stageId)] };
    child.reader = new HistoryReader(this.feed, child.ref, pipeline, place);
    child.done = child.reader.read(child.stop.signal).catch((error: unknown) => {
      // A child closes before its parent does, so Temporal also forgets it sooner.
      if (!(error instanceof WorkflowNotFoundError)) this.feed.fail(error);
    });
    return child.done;
  }

  private outputOf(stageId: string): readonly string[] {
    return isOutputStage(this.state.plan, stageId) ? this.place.outputOf : [];
  }

  private emit(own: PipelineEvent, released?: boolean): void {
    const { position, feed, state } = this;
    const { prefix } = this.place;
    if (prefix && !("stageId" in own)) return;
    const model = "stageId" in own ? this.state.stages.get(own.stageId)?.report.model : undefined;
    let event = prefix && "stageId" in own ? { ...own, stageId: prefix + own.stageId } : own;
    if (prefix && "approvalId" in event) event = { ...event, approvalId: prefix + event.approvalId };
    if (prefix && "child" in event) event = { ...event, child: prefix + event.child };
    const due = this.caughtUp;
    const fresh = isChunkEvent(event) && !released ? this.unread(event) : event;
    position.advance({ event, prefix, released });
    const written = this.noteText(own);
    if (!due || !fresh) return;
    const definition = "stageId" in own ? this.pipeline?.stages.get(own.stageId) : undefined;
    const outputOf = "stageId" in own ? this.outputOf(own.stageId) : [];
    feed.deliver({ event: fresh, prefix, model, state, outputOf, definition, written, released });
  }

  private noteText(event: PipelineEvent): string | undefined {
    const { kind } = event;
    if (kind === "stage:llm-request" || kind === "stage:tool-call" || kind === "stage:end") {
      this.written.delete(event.stageId);
    }
    if (kind !== "stage:llm-text-delta" || this.state.plan?.version !== this.pipeline?.version) return undefined;
    const text = (this.written.get(event.stageId) ?? "") + event.delta;
    this.written.set(event.stageId, text);
    return text;
  }

  /** The part of a chunk that the earlier read did not deliver. */
  private unread(event: ChunkEvent): ChunkEvent | undefined {
    const skip = this.feed.after.lengthSeen(event) - this.position.lengthSeen(event);
    if (skip <= 0) return event;
    return "delta" in event && skip < event.delta.length ? { ...event, delta: event.delta.slice(skip) } : undefined;
  }
}
