import { clearLine, cursorTo } from "node:readline";
import bars from "cli-progress";
import { NO_USAGE, sumUsage } from "../../protocol/usage.js";
import { oneLine } from "../terminal/plain-text.js";
import { duration, tokens } from "../terminal/wording.js";
import type { Outcome, Position } from "./result-line.js";

const MAX_FAILURES_SHOWN = 20;

/** Counts the rows and tells the user, on stderr: a bar on a terminal, and a line every ten seconds elsewhere. */
export class Progress {
  total = 0;
  /** Completed by an earlier command. */
  reused = 0;
  completed = 0;
  failed = 0;
  /** Open approvals. */
  waiting = 0;
  #usage = NO_USAGE;
  #bar?: bars.SingleBar;

  get left(): number {
    return this.total - this.reused - this.completed - this.failed;
  }

  /** Call once `total` is known. The time left goes by the rows that finish from here on. */
  start(): void {
    const [began, toRun] = [Date.now(), this.left];
    if (toRun === 0) return;
    this.#bar = new bars.SingleBar(
      {
        format: (options, { progress }) => {
          const ran = toRun - this.left;
          const time =
            ran > 0 && this.left > 0 && duration(Math.ceil((((Date.now() - began) / ran) * this.left) / 1000) * 1000);
          const bar = process.stderr.isTTY ? `${bars.Format.BarFormat(progress, options)} ` : "";
          const outlook = this.waiting > 0 ? `${this.waiting} to answer: restage ls --waiting` : time && `${time} left`;
          return `${bar}${this.summary()}${outlook ? `, ${outlook}` : ""}`;
        },
        barsize: 20,
        linewrap: true,
        forceRedraw: true,
        clearOnComplete: true,
        noTTYOutput: true,
        notTTYSchedule: 10_000,
      },
      bars.Presets.shades_classic,
    );
    this.#bar.start(this.total, this.total - toRun);
  }

  count({ row, line }: Position, outcome: Outcome): void {
    this[outcome.status]++;
    this.#usage = sumUsage([this.#usage, outcome.usage]);
    this.#bar?.increment();
    if (outcome.status === "completed" || this.failed > MAX_FAILURES_SHOWN) return;
    const { column, message } = outcome.error;
    this.say(`Row ${row} (line ${line})${column ? `, column "${column}"` : ""}: ${message}`);
    if (this.failed === MAX_FAILURES_SHOWN) this.say("Any further failures are in the results file only.");
  }

  say(text: string): void {
    if (this.#bar && process.stderr.isTTY) {
      cursorTo(process.stderr, 0);
      clearLine(process.stderr, 0);
    }
    process.stderr.write(`${oneLine(text, 500)}\n`);
  }

  stop(): void {
    this.#bar?.stop();
    this.#bar = undefined;
  }

  summary(): string {
    const earlier = this.reused > 0 ? ` (${this.reused} earlier)` : "";
    return `${this.reused + this.completed}/${this.total} done${earlier}, ${this.failed} failed, ${tokens(this.#usage)}`;
  }
}
