import {
  CHANNELS,
  type Channel,
  type Chunk,
  type ChunksFact,
  type Lengths,
  lengthOf,
  unseenChunks,
} from "../../src/protocol/chunks.js";
import type { CallJournal } from "./journal.js";

/** Every signal costs the server a workflow task, and too many of them delay the signals that save ids. */
const BATCHES_PER_SECOND = 40;
/** Keeps a batch well within a payload, also when every character has to be escaped. */
const BATCH_CHARS = 100_000;
/** Batches that hold no text are this many times rarer, and fewer. */
const RARER_WITHOUT_TEXT = 4;

/** One budget of text batches for all the live calls of a worker. */
export class TextPacer {
  liveCalls = 0;

  /** The wait before a call's next batch. It grows without bound as the call nears its `allowance` of batches. */
  intervalMs(shortestMs: number, sent: number, allowance: number): number {
    if (sent >= allowance) return Number.POSITIVE_INFINITY;
    const widened = shortestMs * (allowance / (allowance - sent)) ** 2;
    return Math.max(widened, (this.liveCalls * 1_000) / BATCHES_PER_SECOND);
  }
}

/** The chunks of one channel that have not been written. They lie between `offset` and `end`. */
interface Pending {
  offset: number;
  end: number;
  chunks: Chunk[];
}

/**
 * Takes a response's chunks to history: in batches if the run is live, and otherwise when the attempt ends. Reasoning
 * and citations go along with any batch of text. Batches without text are paced apart, so that they never delay it.
 */
export class TextBatches {
  private readonly pending: Record<Channel, Pending>;
  private readonly withText = { batches: 0, lastAt: 0, rarity: 1 };
  private readonly withoutText = { batches: 0, lastAt: 0, rarity: RARER_WITHOUT_TEXT };
  private timer?: NodeJS.Timeout;
  private closed = false;
  private readonly journal: CallJournal;
  private readonly pacer: TextPacer;

  /** `recorded` is how much earlier executions wrote. The provider sends it all again. */
  constructor(
    private readonly liveMs: number | undefined,
    { journal, pacer, recorded }: { journal: CallJournal; pacer: TextPacer; recorded: Lengths },
  ) {
    this.journal = journal;
    this.pacer = pacer;
    const from = (offset = 0): Pending => ({ offset, end: offset, chunks: [] });
    this.pending = {
      text: from(recorded.text),
      reasoning: from(recorded.reasoning),
      citations: from(recorded.citations),
    };
    if (liveMs) pacer.liveCalls++;
  }

  push(fact: ChunksFact): void {
    if (this.closed) return;
    const pending = this.pending[fact.type];
    const chunks = unseenChunks<Chunk>(pending.end, fact.offset, fact.chunks);
    for (const chunk of chunks.flatMap(inPieces)) {
      // The other channels have limits of their own, under which they fit beside a batch of text.
      if (fact.type === "text") this.makeRoomForText(lengthOf(chunk));
      pending.chunks.push(chunk);
      pending.end += lengthOf(chunk);
    }
    if (chunks.length > 0) this.schedule();
  }

  /** Leaves the rest to go with the execution's next signal, or its result. */
  close(): void {
    this.closed = true;
    this.unschedule();
    if (this.liveMs) this.pacer.liveCalls--;
    this.journal.chunks(this.take(), { now: false });
  }

  private get pace(): typeof this.withText {
    return this.pending.text.chunks.length > 0 ? this.withText : this.withoutText;
  }

  private makeRoomForText(length: number): void {
    const { offset, end, chunks } = this.pending.text;
    if (end - offset + length > BATCH_CHARS) this.send();
    // The first text of a batch does not wait for a timer that was set at the slower pace.
    else if (chunks.length === 0) this.unschedule();
  }

  private schedule(): void {
    if (!this.liveMs || this.timer) return;
    const { batches, lastAt, rarity } = this.pace;
    const interval = rarity * this.pacer.intervalMs(this.liveMs, batches * rarity, this.journal.memory.textBatches);
    if (!Number.isFinite(interval)) return;
    this.timer = setTimeout(() => this.send(), Math.max(0, lastAt + interval - Date.now()));
  }

  private unschedule(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private send(): void {
    this.unschedule();
    const { pace } = this;
    pace.batches++;
    pace.lastAt = Date.now();
    this.withoutText.lastAt = pace.lastAt;
    this.journal.chunks(this.take(), { now: true });
  }

  private take(): ChunksFact[] {
    return CHANNELS.flatMap((type) => {
      const pending = this.pending[type];
      // Each channel holds only the chunks that came in facts of its type.
      const fact = { type, offset: pending.offset, chunks: pending.chunks } as ChunksFact;
      Object.assign(pending, { offset: pending.end, chunks: [] });
      return fact.chunks.length > 0 ? [fact] : [];
    });
  }
}

function inPieces(chunk: Chunk): Chunk[] {
  if (typeof chunk !== "string" || chunk.length <= BATCH_CHARS) return [chunk];
  return [chunk.slice(0, BATCH_CHARS), ...inPieces(chunk.slice(BATCH_CHARS))];
}
