import { errorForCode } from "./api-error.js";
import { type LedgerEntry, now, type Status, tokensIn } from "./ledger.js";
import type { SimulatorOptions } from "./options.js";
import type { HttpError, Reply } from "./reply.js";
import type { Part, Script } from "./script.js";

/** Puts what is generated into one API's wire format. */
export interface Writer {
  start(): void;
  open(part: Part): void;
  delta(chunk: string): void;
  close(part: Part, cutOff: boolean): void;
  /** The ledger entry has its final status. Called once, and last. */
  end(): void;
}

/** The model at work: it plays a script in time, and bills as it goes, whoever is listening. */
export class Generation {
  readonly finished: Promise<void>;
  error?: HttpError;
  private markFinished = (): void => {};
  private writer?: Writer;
  private timer?: NodeJS.Timeout;
  /** Each chunk is due a fixed time after the one before was due, so a late timer delays no later chunk. */
  private due = 0;
  private outputCharacters = 0;
  private hold: Reply["hold"];

  constructor(
    readonly entry: LedgerEntry,
    readonly script: Script,
    readonly reply: Reply,
    private readonly options: SimulatorOptions,
  ) {
    this.hold = reply.hold;
    this.finished = new Promise((resolve) => {
      this.markFinished = resolve;
    });
  }

  get running(): boolean {
    return this.entry.status === "queued" || this.entry.status === "in_progress";
  }

  start(writer: Writer): void {
    this.writer = writer;
    this.resume(this.play(writer));
  }

  cancel(): void {
    this.end("cancelled");
  }

  /** Runs up to the next wait. Plain timers keep a thousand streams cheap, and a cancel simply never resumes. */
  private resume(steps: Generator<number | Promise<unknown>, void>): void {
    while (this.running) {
      const { value: wait } = steps.next();
      if (wait === undefined) return;
      if (typeof wait !== "number") {
        const release = (): void => {
          this.due = now();
          this.resume(steps);
        };
        wait.then(release, release);
        return;
      }
      this.due += wait;
      const remaining = this.due - now();
      if (wait > 0 && remaining > 0) {
        this.timer = setTimeout(() => this.resume(steps), Math.ceil(remaining));
        return;
      }
    }
  }

  /** Yields each wait: milliseconds, or a promise. */
  private *play(writer: Writer): Generator<number | Promise<unknown>, void> {
    const { reply, script, options } = this;
    const chunkDelayMs = reply.chunkDelayMs ?? options.chunkDelayMs ?? 0;
    let delay = options.firstChunkDelayMs ?? chunkDelayMs;
    this.due = now();
    yield reply.queuedMs ?? 0;
    if (reply.holdQueued) yield reply.holdQueued;
    this.entry.status = "in_progress";
    writer.start();
    yield* this.interruptions(0);
    for (const part of script.parts) {
      writer.open(part);
      for (const chunk of part.chunks) {
        yield delay;
        delay = chunkDelayMs;
        this.bill(part, chunk);
        writer.delta(chunk);
        if (part.kind === "reasoning" && this.entry.reasoningChunks.length === reply.holdReasoning?.afterChunks) {
          yield reply.holdReasoning.until;
        }
        if (this.hold || reply.streamError) yield* this.interruptions(this.entry.chunks.length);
      }
      writer.close(part, script.incomplete !== undefined && part === script.parts.at(-1));
    }
    yield* this.interruptions(Infinity);
    this.end(script.incomplete ? "incomplete" : "completed");
  }

  private *interruptions(chunks: number): Generator<number | Promise<unknown>, void> {
    const { streamError } = this.reply;
    if (this.hold && chunks >= this.hold.afterChunks) {
      const { until } = this.hold;
      this.hold = undefined;
      yield until;
    }
    if (streamError && chunks >= (streamError.afterChunks ?? 0)) {
      this.error = errorForCode(streamError);
      this.end("failed");
      // Hands control back, so that nothing more is played.
      yield 0;
    }
  }

  private bill({ kind }: Part, chunk: string): void {
    const { entry } = this;
    this.outputCharacters += chunk.length;
    entry.usage.output = tokensIn(this.outputCharacters);
    if (kind === "reasoning") {
      // Reasoning comes first, so all output up to here is reasoning.
      entry.usage.reasoning = entry.usage.output;
      entry.reasoningChunks.push(chunk);
    }
    if (kind !== "answer") return;
    entry.text += chunk;
    entry.chunks.push(chunk);
    entry.chunkTimes.push(now());
  }

  private end(status: Status): void {
    if (!this.running) return;
    clearTimeout(this.timer);
    this.entry.status = status;
    this.writer?.end();
    this.markFinished();
  }
}
