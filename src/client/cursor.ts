import { deflateRawSync, inflateRawSync } from "node:zlib";
import { z } from "zod";
import {
  CHANNELS,
  type Channel,
  type ChunkEvent,
  channelOf,
  chunkOf,
  isChunkEvent,
  lengthOf,
} from "../protocol/chunks.js";
import type { Delivery } from "./delivery.js";

/**
 * How far a reader has come. Events other than chunks have a fixed order within each history, so a count marks the
 * place. Chunks come from two lanes and have no fixed place among them, so each running stage's are measured apart.
 */
const positionSchema = z.object({
  /** The end of the run id: a cursor means nothing in another run of the same workflow id. */
  run: z.string(),
  /** By the prefix of each history that is being read. */
  seen: z.array(z.tuple([z.string(), z.number()])),
  /** By `markOf`: the attempt, and how much of it. */
  text: z.array(z.tuple([z.string(), z.tuple([z.number(), z.number()])])),
});

/** Names one channel of one stage. No stage's path has a `#` in it. */
function markName(stageId: string, channel: Channel | undefined): string {
  return channel === "text" ? stageId : `${stageId}#${channel}`;
}

export function markOf(event: ChunkEvent): string {
  return markName(event.stageId, channelOf(event));
}

export class Position {
  run = "";
  readonly seen = new Map<string, number>();
  readonly text = new Map<string, [attempt: number, length: number]>();

  static parse(cursor: string | undefined): Position {
    const position = new Position();
    if (!cursor) return position;
    try {
      const json = inflateRawSync(Buffer.from(cursor, "base64url"), { maxOutputLength: 1e6 }).toString();
      const { run, seen, text } = positionSchema.parse(JSON.parse(json));
      position.run = run;
      for (const [prefix, count] of seen) position.seen.set(prefix, count);
      for (const [stage, mark] of text) position.text.set(stage, mark);
    } catch (cause) {
      throw new TypeError("That is not a cursor of run.events().", { cause });
    }
    return position;
  }

  /** Ties the position to a run, and goes back to the start if it was another run's. */
  enter(runId: string): void {
    if (this.run !== runId.slice(-8)) {
      this.seen.clear();
      this.text.clear();
    }
    this.run = runId.slice(-8);
  }

  /** Moves past an event. Released chunks come from history alone, so they have a fixed place. */
  advance({ event, prefix, released }: Pick<Delivery, "event" | "prefix" | "released">): void {
    if (isChunkEvent(event) && !released) {
      this.text.set(markOf(event), [event.attempt, this.lengthSeen(event) + lengthOf(chunkOf(event))]);
      return;
    }
    this.seen.set(prefix, (this.seen.get(prefix) ?? 0) + 1);
    if (event.kind === "stage:tool-result" && event.child) this.seen.delete(`${event.child}/`);
    // A loop reports its progress between rounds. A map that reports any has children that are not read.
    if (event.kind !== "stage:end" && event.kind !== "stage:progress") return;
    for (const channel of CHANNELS) this.text.delete(markName(event.stageId, channel));
    for (const child of this.seen.keys()) {
      if (child.startsWith(`${event.stageId}/`) || child.startsWith(`${event.stageId}[`)) this.seen.delete(child);
    }
  }

  /** How much has been read of the event's channel, in its stage and attempt. */
  lengthSeen(event: ChunkEvent): number {
    const mark = this.text.get(markOf(event));
    return mark?.[0] === event.attempt ? mark[1] : 0;
  }

  /** With `marks`, every other channel is written as unread. */
  toString(marks?: ReadonlySet<string>): string {
    const text = [...this.text].filter(([mark]) => marks?.has(mark) ?? true);
    const json = JSON.stringify({ run: this.run, seen: [...this.seen], text });
    // A map's children make it long and repetitive, and it has to fit in a header.
    return deflateRawSync(json).toString("base64url");
  }
}
