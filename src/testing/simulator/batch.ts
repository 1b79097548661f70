import type { IncomingHttpHeaders } from "node:http";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { type BatchProblem, type InputLine, readBatchInput, wholeBatchProblem } from "./batch-input.js";
import { answerLine, type LineAnswer, type LineHost } from "./batch-line.js";
import { answeredLine, batchUsage, shuffledFile, unfinishedLine } from "./batch-output.js";
import { type FileStore, nowInSeconds, type SimulatedFile } from "./file-store.js";
import type { Generation } from "./generation.js";
import type { Ledger } from "./ledger.js";
import type { BatchFaults } from "./options.js";
import { newId } from "./script.js";

const OPEN = ["validating", "in_progress", "finalizing", "cancelling"] as const;
const ENDINGS = ["completed", "failed", "expired", "cancelled"] as const;
type Ending = (typeof ENDINGS)[number];
type BatchStatus = (typeof OPEN)[number] | Ending;

const WINDOW_MS = 24 * 3_600_000;
/** A large batch leaves the server time to answer requests. */
const LINES_PER_TURN = 100;

/** What a test sees of a batch. */
export interface SimulatedBatch {
  readonly id: string;
  readonly apiKey: string;
  readonly status: BatchStatus;
  readonly metadata: Record<string, string> | null;
  /** What was submitted, whether or not it was answered. */
  readonly lines: readonly InputLine[];
  /** Ends its window now. Finished answers are kept, and the rest is not billed. */
  expire(): void;
}

export interface Submission {
  file: SimulatedFile;
  endpoint: string;
  metadata: Record<string, string> | null;
  outputLifeSeconds?: number;
  headers: IncomingHttpHeaders;
}

/** One batch, from its submission to its end. */
export class Batch implements SimulatedBatch {
  readonly id = newId("batch_");
  readonly createdAt = Date.now();
  readonly apiKey: string;
  readonly metadata: Submission["metadata"];
  readonly lines: InputLine[];
  status: BatchStatus = "validating";
  private readonly problems: BatchProblem[];
  private readonly tokens: number;
  private readonly windowMs: number;
  private readonly times: Partial<Record<BatchStatus, number>> = {};
  private readonly answers = new Map<InputLine, LineAnswer>();
  private readonly running: Generation[] = [];
  private readonly timers: NodeJS.Timeout[] = [];
  private fileIds: { output?: string; error?: string } = {};

  constructor(
    private readonly provider: LineHost & { files: FileStore; ledger: Ledger; batches: Batch[] },
    private readonly submission: Submission,
  ) {
    const input = readBatchInput(submission.file.content, submission.endpoint, this.faults);
    [this.lines, this.problems, this.tokens] = [input.lines, input.problems, input.tokens];
    [this.apiKey, this.metadata] = [submission.file.apiKey, submission.metadata];
    this.windowMs = this.faults.windowMs ?? WINDOW_MS;
    this.after(this.windowMs, () => this.expire());
  }

  get isOver(): boolean {
    return ENDINGS.some((ending) => ending === this.status);
  }

  private get faults(): BatchFaults {
    return this.provider.faults.batch ?? {};
  }

  async run(): Promise<void> {
    const { validatingMs = 0, holdValidation, finalizingMs = 0 } = this.faults;
    await Promise.allSettled([sleep(validatingMs, undefined, { ref: false }), holdValidation]);
    if (this.status !== "validating") return;
    this.checkQueuedTokens();
    if (this.problems.length > 0) return this.end("failed");
    this.enter("in_progress");
    const answering: Promise<void>[] = [];
    for (const line of this.lines) {
      if (this.isOver) return;
      if (answering.push(this.answer(line)) % LINES_PER_TURN === 0) await nextTurn();
    }
    await Promise.all(answering);
    if (this.isOver || this.times.cancelling) return;
    this.enter("finalizing");
    this.after(finalizingMs, () => this.end(this.times.cancelling ? "cancelled" : "completed"));
  }

  /** Lines go on being answered, and billed, until the cancel takes effect. */
  cancel(): void {
    if (this.times.cancelling) return;
    this.enter("cancelling");
    this.after(this.faults.cancelLagMs ?? 0, () => this.end("cancelled"));
  }

  expire(): void {
    this.end("expired");
  }

  snapshot(): object {
    const { submission, times } = this;
    const answers = [...this.answers.values()];
    const completed = answers.filter(({ status }) => status === 200).length;
    const total = times.in_progress ? this.lines.length : 0;
    const reached = [...OPEN, ...ENDINGS].filter((status) => status !== "validating");
    return {
      id: this.id,
      object: "batch",
      endpoint: submission.endpoint,
      model: times.in_progress ? this.lines[0]?.body.model : null,
      errors: this.status === "failed" ? { object: "list", data: this.problems } : null,
      input_file_id: submission.file.id,
      completion_window: "24h",
      status: this.status,
      output_file_id: this.fileIds.output ?? null,
      error_file_id: this.fileIds.error ?? null,
      created_at: Math.floor(this.createdAt / 1000),
      expires_at: Math.floor((this.createdAt + this.windowMs) / 1000),
      ...Object.fromEntries(reached.map((status) => [`${status}_at`, times[status] ?? null])),
      request_counts: { total, completed, failed: (this.isOver ? total : answers.length) - completed },
      usage: batchUsage(this.isOver ? answers : []),
      metadata: this.metadata,
    };
  }

  private checkQueuedTokens(): void {
    const { queuedTokens: cap = Infinity } = this.faults;
    const model = this.lines[0]?.body.model;
    const queued = this.provider.batches
      .filter((other) => other.times.in_progress && !other.isOver)
      .filter((other) => other.apiKey === this.apiKey && other.lines[0]?.body.model === model)
      .reduce((sum, other) => sum + other.tokens, this.tokens);
    if (this.problems.length > 0 || queued <= cap) return;
    const message = `Too many tokens are queued for ${model}. Limit: ${cap.toLocaleString("en-US")} enqueued tokens.`;
    this.problems.push(wholeBatchProblem("token_limit_exceeded", message));
  }

  private async answer(line: InputLine): Promise<void> {
    const onStart = (generation: Generation): unknown =>
      this.isOver ? generation.cancel() : this.running.push(generation);
    const answer = await answerLine(this.provider, line, this.submission.headers, onStart);
    if (this.isOver) return;
    this.answers.set(line, answer);
    if (!answer.entry) return;
    this.provider.ledger.addFinished(Object.assign(answer.entry, { batch: { id: this.id, customId: line.custom_id } }));
  }

  private end(ending: Ending): void {
    if (this.isOver) return;
    this.enter(ending);
    for (const timer of this.timers) clearTimeout(timer);
    for (const generation of this.running.splice(0)) generation.cancel();
    const [output, errors]: [object[], object[]] = [[], []];
    for (const line of this.times.in_progress ? this.lines : []) {
      const answer = this.answers.get(line);
      if (answer) (answer.status === 200 ? output : errors).push(answeredLine(line, answer));
      else if (ending === "expired") errors.push(unfinishedLine(line, ending));
      else if (!this.faults.omitCancelled) errors.push(unfinishedLine(line, "cancelled"));
    }
    this.fileIds = { output: this.save("output", output), error: this.save("error", errors) };
  }

  private save(kind: string, lines: object[]): string | undefined {
    if (lines.length === 0) return undefined;
    const file = { apiKey: this.apiKey, filename: `${this.id}_${kind}.jsonl`, purpose: "batch_output" };
    return this.provider.files.add({ ...file, content: shuffledFile(lines) }, this.submission.outputLifeSeconds).id;
  }

  private enter(status: BatchStatus): void {
    this.status = status;
    this.times[status] = nowInSeconds();
  }

  private after(ms: number, action: () => void): void {
    this.timers.push(setTimeout(action, ms).unref());
  }
}
