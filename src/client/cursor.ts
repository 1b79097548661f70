import { deflateRawSync, inflateRawSync } from "node:zlib";
import { z } from "zod";
import type { PipelineEvent } from "../protocol/events.js";

/**
 * How far a reader has come. Events other than text have a fixed order within each history, so a count marks the
 * place. Text comes from two lanes and has no fixed place among them, so each running stage's is measured apart.
 */
const positionSchema = z.object({
  /** The end of the run id: a cursor means nothing in another run of the same workflow id. */
  run: z.string(),
  /** By the prefix of each history that is being read. */
  seen: z.array(z.tuple([z.string(), z.number()])),
  /** By stage: the attempt, and how much of its text. */
  text: z.array(z.tuple([z.string(), z.tuple([z.number(), z.number()])])),
});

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

  /** Moves past an event from the history with this prefix. */
  advance(event: PipelineEvent, prefix: string): void {
    if (event.kind === "stage:llm-text-delta") {
      this.text.set(event.stageId, [event.attempt, this.textSeen(event.stageId, event.attempt) + event.delta.length]);
      return;
    }
    this.seen.set(prefix, (this.seen.get(prefix) ?? 0) + 1);
    if (event.kind !== "stage:end") return;
    this.text.delete(event.stageId);
    for (const child of this.seen.keys()) {
      if (child.startsWith(`${event.stageId}/`) || child.startsWith(`${event.stageId}[`)) this.seen.delete(child);
    }
  }

  textSeen(stageId: string, attempt: number): number {
    const mark = this.text.get(stageId);
    return mark?.[0] === attempt ? mark[1] : 0;
  }

  /** With `stages`, the text of every other stage is written as unread. */
  toString(stages?: ReadonlySet<string>): string {
    const text = [...this.text].filter(([stage]) => stages?.has(stage) ?? true);
    const json = JSON.stringify({ run: this.run, seen: [...this.seen], text });
    // A map's children make it long and repetitive, and it has to fit in a header.
    return deflateRawSync(json).toString("base64url");
  }
}
