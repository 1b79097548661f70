import { hash } from "node:crypto";
import type { StepInput } from "../../src/protocol/steps.js";

/** Idempotency keys and stored hashes are made with this, so it must never change. */
export function digestOf(value: unknown): string {
  return hash("sha256", JSON.stringify(value)).slice(0, 32);
}

/** Take it before a stage's code runs, as that may change what it is given. */
export function digestOfNeeds({ needs }: StepInput): string {
  return digestOf(Object.entries(needs).sort(([a], [b]) => (a < b ? -1 : 1)));
}
