import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 180_000;

export async function until(what: string, condition: () => Promise<boolean>): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
    await sleep(200);
  }
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return performance.now() - startedAt;
}

export function percentile(values: readonly number[], fraction: number): number {
  const value = values.toSorted((a, b) => a - b)[Math.ceil(values.length * fraction) - 1];
  if (value === undefined) throw new Error("Nothing was measured.");
  return value;
}

/** The median of several measurements, made one after another. */
export async function medianOf(times: number, measure: () => Promise<number>): Promise<number> {
  const values: number[] = [];
  while (values.length < times) values.push(await measure());
  return percentile(values, 0.5);
}
