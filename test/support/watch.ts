import { setTimeout as sleep } from "node:timers/promises";
import type { PipelineEvent } from "restage";

export async function until(condition: () => unknown, timeoutMs = 100_000) {
  const deadline = Date.now() + timeoutMs;
  for (let asked = Date.now(); !(await condition()); asked = Date.now()) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for: ${condition}`);
    // A condition that asks the server must leave it time for the work that is waited for.
    await sleep(Math.min(20 + 2 * (Date.now() - asked), 200));
  }
}

/** A promise that the test settles, for the simulator's holds. */
export function latch() {
  let release = () => {};
  const promise = new Promise<void>((resolve) => {
    release = resolve;
  });
  return Object.assign(promise, { release });
}

export const numbered = (count: number, prefix = "w") => Array.from({ length: count }, (_, n) => `${prefix}${n} `);

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export function ofKind<Kind extends PipelineEvent["kind"]>(events: PipelineEvent[], kind: Kind) {
  return events.filter((event): event is Extract<PipelineEvent, { kind: Kind }> => event.kind === kind);
}

export function deltas(events: PipelineEvent[], attempt?: number) {
  const all = ofKind(events, "stage:llm-text-delta");
  return all.filter((event) => attempt === undefined || event.attempt === attempt).map(({ delta }) => delta);
}

/** Reads events in the background. */
export function watch(stream: AsyncIterable<PipelineEvent>) {
  const events: PipelineEvent[] = [];
  const done = (async () => {
    for await (const event of stream) events.push(event);
    return events;
  })();
  done.catch(() => {});
  const sees = (kind: PipelineEvent["kind"], count = 1) => until(() => ofKind(events, kind).length >= count);
  return { events, done, sees };
}
