import { randomBytes } from "node:crypto";
import { appendFileSync, closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { readFile, rm, truncate, writeFile } from "node:fs/promises";
import { plainJson } from "../protocol/plain-json.js";
import { BatchError } from "./batch-error.js";
import { readLines } from "./lines.js";
import { NumberTable } from "./number-table.js";
import { replaceFile } from "./replace-file.js";
import {
  FORMAT,
  keyText,
  type Outcome,
  type Position,
  parseResultLine,
  type ResultLine,
  type RowKey,
  type StoredLine,
} from "./result-line.js";

/** In place of an offset: a row of this command has taken the result. */
const TAKEN = -1;

/**
 * The record of what has been paid for. While the command runs, the file only grows, so a crash at any moment loses
 * nothing; `finish` then puts it in row order. The caller holds the lock on it.
 */
export class ResultsFile {
  /** Part of every run id. It lives and dies with the file, so a new file never gets an earlier batch's answers. */
  batch = "";
  /** True when the id was made just now, so that no earlier command can have left a run. */
  isNew = false;
  readonly #path: string;
  readonly #pipeline: string;
  /** Where each completed result is, by its row's key. */
  readonly #completed = new NumberTable();
  readonly #failed = new NumberTable();
  /** By row: where its result is, and the row's line in the rows file (0 while it has no result). */
  #offsets = new Float64Array(1024);
  #lines = new Uint32Array(1024);
  #descriptor = -1;

  private constructor(path: string, pipeline: string) {
    this.#path = path;
    this.#pipeline = pipeline;
  }

  /** Throws, with the file untouched, unless it is missing, empty or holds this pipeline's results. */
  static async open(path: string, pipeline: string): Promise<ResultsFile> {
    const file = new ResultsFile(path, pipeline);
    const existed = existsSync(path);
    if (existed) await file.#index();
    file.#descriptor = openSync(path, "a+");
    if (!file.batch) {
      const saved = existed && existsSync(file.#idPath) ? await readFile(file.#idPath, "utf8") : "";
      file.batch = /^\w+$/.test(saved) ? saved : randomBytes(6).toString("hex");
      file.isNew = file.batch !== saved;
      await writeFile(file.#idPath, file.batch);
    }
    await file.#restoreRemoved();
    return file;
  }

  /** Holds the results of rows that left the rows file, so that a row which returns is not paid for again. */
  get removedPath(): string {
    return `${this.#path}.${this.batch}.removed`;
  }

  /** Holds the batch id for as long as the file has no line that does. */
  get #idPath(): string {
    return `${this.#path}.batch-id`;
  }

  /** Gives the row the line of an equal one, which stays the row's line until another is recorded. */
  claim(position: Position, key: RowKey): StoredLine | undefined {
    const completed = this.#untakenAt(key);
    const offset = completed ?? this.#failed.get(keyText(key));
    if (offset !== undefined) this.#place(position, offset);
    if (completed !== undefined) this.#completed.set(keyText(key), TAKEN);
    return this.lineOf(position);
  }

  /** The completed line that `claim` would give. */
  peek(key: RowKey): StoredLine | undefined {
    const offset = this.#untakenAt(key);
    return offset === undefined ? undefined : parseResultLine(this.#textAt(offset), this.#path);
  }

  /** The line that the row has claimed or recorded. */
  lineOf({ row }: Position): StoredLine | undefined {
    return this.#lines[row - 1] ? parseResultLine(this.#textOf(row), this.#path) : undefined;
  }

  /** Notes the failure on the row's completed line, whose result must not be lost before it has a replacement. */
  recordFailedRedo(position: Position, failedRedo: Outcome): void {
    this.#place(position, this.#append(plainJson({ ...JSON.parse(this.#textOf(position.row)), failedRedo })));
  }

  record({ row, line }: Position, key: RowKey | undefined, outcome: Outcome): void {
    const result: ResultLine = {
      format: FORMAT,
      batch: this.batch,
      pipeline: this.#pipeline,
      row,
      line,
      ...key,
      ...outcome,
    };
    this.#place({ row, line }, this.#append(plainJson(result)));
  }

  /** Leaves one line for each row that has a result, in row order. Returns how many results no row took. */
  async finish(): Promise<number> {
    const removed = await replaceFile(this.removedPath, this.#untaken(), this.#path);
    if (removed === 0) await rm(this.removedPath);
    await writeFile(this.#idPath, this.batch);
    if (await replaceFile(this.#path, this.#inRowOrder(), this.#path)) await rm(this.#idPath);
    return removed;
  }

  /** Leaves the file as it is, as a crash would. */
  abandon(): void {
    closeSync(this.#descriptor);
  }

  #untakenAt(key: RowKey): number | undefined {
    const offset = this.#completed.get(keyText(key));
    return offset === TAKEN ? undefined : offset;
  }

  async #index(): Promise<void> {
    let last = { offset: 0, text: "\n", torn: false };
    for await (const { number, offset, text } of readLines({ path: this.#path })) {
      if (!text.trim()) continue;
      const stored = parseResultLine(text, `Line ${number} of ${this.#path}`);
      last = { offset, text, torn: !stored };
      if (!stored) break;
      if (stored.pipeline !== this.#pipeline) {
        throw new BatchError(
          `${this.#path} holds results of the pipeline "${stored.pipeline}".`,
          "choose-results-file",
        );
      }
      this.batch ||= stored.batch;
      (stored.status === "completed" ? this.#completed : this.#failed).set(keyText(stored), offset);
    }
    if (last.torn) await truncate(this.#path, last.offset);
    else if (!last.text.endsWith("\n")) appendFileSync(this.#path, "\n");
  }

  async #restoreRemoved(): Promise<void> {
    if (!existsSync(this.removedPath)) return;
    for await (const { number, text } of readLines({ path: this.removedPath })) {
      const stored = parseResultLine(text, `Line ${number} of ${this.removedPath}`);
      if (stored && this.#completed.get(keyText(stored)) === undefined) {
        this.#completed.set(keyText(stored), this.#append(text.trim()));
      }
    }
  }

  #place({ row, line }: Position, offset: number): void {
    if (row > this.#lines.length) {
      const [offsets, lines] = [new Float64Array(row * 2), new Uint32Array(row * 2)];
      offsets.set(this.#offsets);
      lines.set(this.#lines);
      [this.#offsets, this.#lines] = [offsets, lines];
    }
    this.#offsets[row - 1] = offset;
    this.#lines[row - 1] = line;
  }

  #append(json: string): number {
    const { size } = fstatSync(this.#descriptor);
    appendFileSync(this.#descriptor, `${json}\n`);
    return size;
  }

  async *#untaken(): AsyncGenerator<string> {
    for await (const { offset, text } of readLines({ path: this.#path })) {
      if (text.trim() && this.#completed.get(keyText(JSON.parse(text))) === offset) yield text.trim();
    }
  }

  *#inRowOrder(): Generator<string> {
    for (const [index, line] of this.#lines.entries()) {
      if (line) yield plainJson({ ...JSON.parse(this.#textOf(index + 1)), row: index + 1, line });
    }
    // Windows cannot replace a file that is open.
    closeSync(this.#descriptor);
  }

  #textOf(row: number): string {
    return this.#textAt(this.#offsets[row - 1] ?? 0);
  }

  #textAt(offset: number): string {
    for (let size = 1024; ; size *= 4) {
      const buffer = Buffer.allocUnsafe(size);
      const bytes = buffer.subarray(0, readSync(this.#descriptor, buffer, 0, size, offset));
      const end = bytes.indexOf("\n");
      if (end >= 0 || bytes.length < size) return bytes.toString("utf8", 0, end >= 0 ? end : undefined).trim();
    }
  }
}
