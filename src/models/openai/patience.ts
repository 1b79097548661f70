import { MISSING_RESPONSE_MS } from "../../protocol/limits.js";
import type { ModelError } from "../model-error.js";

/** The pause before asking again. It grows with the wait so far, so it adds at most a fifth to that wait. */
export function pauseMs(waitedMs: number): number {
  return Math.min(Math.max(waitedMs / 5, 100), 5000);
}

/** Decides when to stop trying to read a response. Any read that succeeds starts its clocks again. */
export class ReadPatience {
  readonly #outageMs: number;
  #failingSince: number | undefined;
  #missingSince: number | undefined;

  constructor(outageMs: number) {
    this.#outageMs = outageMs;
  }

  succeeded(): void {
    this.#failingSince = undefined;
    this.#missingSince = undefined;
  }

  /** Notes a 404, and says whether the response now counts as lost. */
  givesUpOnMissing(): boolean {
    const now = Date.now();
    this.#missingSince ??= now;
    return now - this.#missingSince >= Math.min(MISSING_RESPONSE_MS, this.#outageMs);
  }

  /** Notes a failed read, and says whether it is the last. A wait that the provider asks for counts in advance. */
  givesUpOn(error: ModelError): boolean {
    if (error.code === "response_lost") return this.givesUpOnMissing();
    const now = Date.now();
    this.#failingSince ??= now;
    return !error.retryable || now + (error.retryAfterMs ?? 0) - this.#failingSince >= this.#outageMs;
  }
}
