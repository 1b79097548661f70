import { NO_USAGE, sumUsage } from "../protocol/usage.js";
import type { Outcome, Position } from "./result-line.js";

/** How far a batch has come. */
export class Tally {
  total = 0;
  /** Rows whose result was already in the file. */
  reused = 0;
  completed = 0;
  failed = 0;
  /** Of the rows that are reused or completed, those whose result another version made. */
  ofOtherVersions = 0;
  /** Of the rows that are reused or completed, those whose result a simulator made up. */
  simulated = 0;
  /** Rows that run again because their result was simulated and the workers are not. */
  simulatedToReplace = 0;
  /** Of the rows that are reused, those that ran with a number or date that their column now reads another way. */
  atFaceValue = 0;
  /** How many answers and outside events the runs wait for. */
  waiting = 0;
  /** Results that no row has any more, and the file that they were moved to. */
  removed?: { count: number; path: string };
  usage = NO_USAGE;

  constructor(private readonly version: string) {}

  get left(): number {
    return this.total - this.reused - this.completed - this.failed;
  }

  countReused(result: Pick<Outcome, "version" | "simulated">): void {
    this.reused++;
    this.countKind(result);
  }

  count(outcome: Outcome): void {
    this[outcome.status]++;
    this.usage = sumUsage([this.usage, outcome.usage]);
    if (outcome.status === "completed") this.countKind(outcome);
  }

  private countKind({ version = this.version, simulated }: Pick<Outcome, "version" | "simulated">): void {
    if (version !== this.version) this.ofOtherVersions++;
    if (simulated) this.simulated++;
  }
}

/** Hears what a batch does. The tally is the batch's own object, and goes on changing. */
export interface BatchObserver {
  /** Something that the user should know, in whole sentences. */
  notice?(text: string): void;
  /** The rows have been counted, and those that have no result begin to run. */
  started?(tally: Tally): void;
  /** A row has its outcome. One that cannot be read has it before `started`. */
  rowEnded?(row: Position, outcome: Outcome, tally: Tally): void;
  /** The results file is in row order again. After `started` this is called even if the batch then throws. */
  ended?(tally: Tally): void;
}
