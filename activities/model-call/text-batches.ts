import type { Fact } from "../../src/protocol/facts.js";
import { unseenChunks } from "../../src/protocol/state/apply-model-fact.js";
import type { CallJournal } from "./journal.js";

/** Every signal costs the server a workflow task, and too many of them delay the signals that save ids. */
const BATCHES_PER_SECOND = 40;
/** Keeps a batch well within a payload, also when every character has to be escaped. */
const BATCH_CHARS = 100_000;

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

/** Takes a response's chunks to history: in batches if the run is live, and otherwise when the attempt ends. */
export class TextBatches {
  private chunks: string[] = [];
  private received = 0;
  private pendingChars = 0;
  private batches = 0;
  private lastBatchAt = 0;
  private timer?: NodeJS.Timeout;
  private closed = false;
  private readonly journal: CallJournal;
  private readonly pacer: TextPacer;
  private recorded: number;

  /** `recorded` is how much of the text earlier executions wrote. The provider sends it all again. */
  constructor(
    private readonly liveMs: number | undefined,
    { journal, pacer, recorded }: { journal: CallJournal; pacer: TextPacer; recorded: number },
  ) {
    this.journal = journal;
    this.pacer = pacer;
    this.recorded = recorded;
    if (liveMs) pacer.liveCalls++;
  }

  push(delta: string): void {
    if (this.closed) return;
    const [unseen = ""] = unseenChunks(this.recorded + this.pendingChars, this.received, [delta]);
    this.received += delta.length;
    for (let at = 0; at < unseen.length; at += BATCH_CHARS) {
      const chunk = unseen.slice(at, at + BATCH_CHARS);
      if (this.pendingChars + chunk.length > BATCH_CHARS) this.send();
      this.chunks.push(chunk);
      this.pendingChars += chunk.length;
    }
    this.schedule();
  }

  /** Leaves the rest of the text to go with the execution's next signal, or its result. */
  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    if (this.liveMs) this.pacer.liveCalls--;
    this.journal.text(this.take(), { now: false });
  }

  private schedule(): void {
    if (!this.liveMs || this.timer || this.chunks.length === 0) return;
    const interval = this.pacer.intervalMs(this.liveMs, this.batches, this.journal.memory.textBatches);
    if (!Number.isFinite(interval)) return;
    this.timer = setTimeout(() => this.send(), Math.max(0, this.lastBatchAt + interval - Date.now()));
  }

  private send(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.batches++;
    this.lastBatchAt = Date.now();
    this.journal.text(this.take(), { now: true });
  }

  private take(): Fact[] {
    const { chunks, recorded: offset } = this;
    this.recorded += this.pendingChars;
    this.pendingChars = 0;
    this.chunks = [];
    return chunks.length > 0 ? [{ type: "text", offset, chunks }] : [];
  }
}
