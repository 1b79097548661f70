import { clearLine, cursorTo } from "node:readline";
import bars from "cli-progress";
import type { BatchObserver, Outcome, Position, Tally } from "../../batch/index.js";
import { oneLine } from "./plain-text.js";
import { counted, duration, tokens } from "./wording.js";

const MAX_FAILURES_SHOWN = 20;

/** Tells the user how a batch goes, on stderr: a bar on a terminal, and a line every ten seconds elsewhere. */
export class BatchProgress implements BatchObserver, Disposable {
  #bar?: bars.SingleBar;

  constructor(private readonly out: string) {}

  /** The time left goes by the rows that finish from here on. */
  started(tally: Tally): void {
    const [began, toRun] = [Date.now(), tally.left];
    if (tally.simulatedToReplace > 0) {
      this.notice(
        `The workers are real, so ${counted(tally.simulatedToReplace, "simulated result")} will be replaced.`,
      );
    }
    if (toRun === 0) return;
    this.#bar = new bars.SingleBar(
      {
        format: (options, { progress }) => {
          const { left, waiting } = tally;
          const ran = toRun - left;
          const time = ran > 0 && left > 0 && duration(Math.ceil((((Date.now() - began) / ran) * left) / 1000) * 1000);
          const bar = process.stderr.isTTY ? `${bars.Format.BarFormat(progress, options)} ` : "";
          const outlook = waiting > 0 ? `${waiting} waiting: restage ls --waiting` : time && `${time} left`;
          return `${bar}${summary(tally)}${outlook ? `, ${outlook}` : ""}`;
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
    this.#bar.start(tally.total, tally.total - toRun);
  }

  rowEnded({ row, line }: Position, outcome: Outcome, { failed }: Tally): void {
    this.#bar?.increment();
    if (outcome.status === "completed" || failed > MAX_FAILURES_SHOWN) return;
    const { column, message } = outcome.error;
    this.notice(`Row ${row} (line ${line})${column ? `, column "${column}"` : ""}: ${message}`);
    if (failed === MAX_FAILURES_SHOWN) this.notice("Any further failures are in the results file only.");
  }

  ended(tally: Tally): void {
    const { removed, ofOtherVersions, simulated, left, failed } = tally;
    this[Symbol.dispose]();
    if (removed) this.notice(`Results of ${removed.count} changed or removed rows are kept in ${removed.path}.`);
    this.notice(`${summary(tally)}. The results are in ${this.out}.`);
    if (ofOtherVersions > 0) this.notice(`Another version made ${counted(ofOtherVersions, "result")}: see "version".`);
    if (simulated > 0) {
      this.notice(
        `A simulator made up ${counted(simulated, "result")}, marked "simulated". Real workers replace them.`,
      );
    }
    if (left > 0) this.notice("Runs in flight carry on. Repeat the command to collect them and run the rest.");
    else if (failed > 0) this.notice("Repeat the command to try the failed rows again.");
  }

  notice(text: string): void {
    if (this.#bar && process.stderr.isTTY) {
      cursorTo(process.stderr, 0);
      clearLine(process.stderr, 0);
    }
    process.stderr.write(`${oneLine(text, 500)}\n`);
  }

  [Symbol.dispose](): void {
    this.#bar?.stop();
    this.#bar = undefined;
  }
}

function summary({ total, reused, completed, failed, simulated, usage }: Tally): string {
  const kinds = [reused > 0 && `${reused} earlier`, simulated > 0 && `${simulated} simulated`].filter(Boolean);
  const detail = kinds.length > 0 ? ` (${kinds.join(", ")})` : "";
  return `${reused + completed}/${total} done${detail}, ${failed} failed, ${tokens(usage)}`;
}
