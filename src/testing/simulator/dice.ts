import { createHash } from "node:crypto";

/** Random choices that are the same for the same seed. */
export class Dice {
  private state: number;

  constructor(seed: string) {
    this.state = createHash("sha1").update(seed).digest().readUInt32BE();
  }

  /** Both ends are included. */
  between(low: number, high: number): number {
    this.state = (Math.imul(this.state, 1_664_525) + 1_013_904_223) >>> 0;
    return low + Math.floor((this.state / 2 ** 32) * (high - low + 1));
  }

  pick<T>(choices: readonly T[]): T {
    // Callers pass at least one choice, so the index is in range.
    return choices[this.between(0, choices.length - 1)] as T;
  }
}
