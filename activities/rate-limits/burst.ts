/** A refusal comes quickly, so a request that has had none for this long is taken to be accepted. */
const VERDICT_MS = 500;
/** A request that is let go and is still not sent stops counting after this long. */
const UNSENT_MS = 30_000;
/** Fewer requests than this are no burst, and prove nothing. */
const FEWEST_THAT_PROVE = 5;

/**
 * Bounds the requests that have been let go and may yet be refused. A limit can be enforced by the second without a
 * word of that in the headers, and then a whole burst would be refused before its first refusal was back.
 *
 * `bound` is what is thought safe. Bursts that are not refused add to it.
 */
export class Burst {
  /** By a request's number: until when it counts. */
  private readonly open = new Map<number, number>();
  private proven = 0;

  waitMs(now: number, bound: number): number {
    if (this.open.size < bound + this.proven) return 0;
    const soonest = this.open.values().reduce((a, b) => Math.min(a, b));
    return Math.max(0, soonest - now);
  }

  take(now: number, number: number, bound: number): void {
    for (const [other, until] of this.open) if (until <= now) this.accepted(other, bound);
    this.open.set(number, now + UNSENT_MS);
  }

  sent(at: number, number: number): void {
    this.open.set(number, at + VERDICT_MS);
  }

  accepted(number: number, bound: number): void {
    if (this.open.delete(number) && this.open.size >= Math.max(FEWEST_THAT_PROVE, (bound + this.proven) / 2))
      this.proven++;
  }

  refused(number: number): void {
    this.open.delete(number);
    this.proven = 0;
  }

  giveBack(number: number): void {
    this.open.delete(number);
  }
}
