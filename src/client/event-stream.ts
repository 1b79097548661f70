import { EventEmitter, on } from "node:events";
import type { Pipeline } from "../pipeline/definition.js";
import type { PipelineEvent } from "../protocol/events.js";
import { Backlog } from "./backlog.js";
import { Position } from "./cursor.js";
import type { Delivery } from "./delivery.js";
import { HistoryReader } from "./history-reader.js";
import { publicChunk, showAs } from "./public-events.js";
import type { RunLink } from "./run-link.js";

export interface EventOptions {
  /** The `cursor` of an earlier read: this one starts with the event after it. */
  after?: string;
  /** False ends with what has happened so far. Default true: it ends at `pipeline:end`. */
  follow?: boolean;
  /** Stops reading. Like leaving the loop, it changes nothing in the run. */
  signal?: AbortSignal;
}

/**
 * A run's events from its start. Each loop over it carries on where the last one stopped. While the loop is busy, no
 * more history is fetched.
 */
export class EventStream implements AsyncIterable<PipelineEvent> {
  private readonly position: Position;

  constructor(
    private readonly link: RunLink,
    private readonly pipeline: Pipeline | undefined,
    private readonly options: EventOptions,
    private readonly reach = { children: true },
  ) {
    this.position = Position.parse(options.after);
  }

  /** The place just after the last event that was yielded, as text that is safe in a URL or a header. */
  get cursor(): string {
    return this.position.toString();
  }

  /** @internal A cursor that does not tell how long any other channel is. A read from it repeats that channel. */
  cursorWithMarks(marks: ReadonlySet<string>): string {
    return this.position.toString(marks);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<PipelineEvent> {
    for await (const { event, released } of this.deliveries()) if (!released) yield event;
  }

  /** @internal The events, with what the readers knew as they made each. */
  async *deliveries(): AsyncGenerator<Delivery> {
    const { link, position } = this;
    const { follow = true } = this.options;
    const { signal, release } = link.backend.wait(this.options.signal, follow ? link : undefined);
    try {
      const ref = await link.pin(signal);
      position.enter(ref.runId);
      const channel = new EventEmitter();
      const deliveries = on(channel, "delivery", { signal, close: ["end"] });
      const fail = (error: unknown): void => void (channel.listenerCount("error") && channel.emit("error", error));
      const backlog = new Backlog();
      const feed = {
        client: link.backend.temporal,
        follow,
        readsChildren: this.reach.children,
        after: Position.parse(this.cursor),
        backlog,
        deliver(delivery: Delivery): void {
          backlog.add();
          channel.emit("delivery", delivery);
        },
        fail,
      };
      new HistoryReader(feed, ref, this.pipeline).read(signal).then(() => channel.emit("end"), fail);

      for await (const [delivery] of deliveries) {
        backlog.remove();
        position.advance(delivery);
        showAs(delivery.event, publicChunk(delivery));
        yield delivery;
      }
    } finally {
      release();
    }
  }
}
