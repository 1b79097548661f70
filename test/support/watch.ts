import { setTimeout as sleep } from "node:timers/promises";
import type { PipelineEvent } from "restage";

export async function until(condition: () => unknown, timeoutMs = 100_000) {
  const deadline = Date.now() + timeoutMs;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for: ${condition}`);
    await sleep(20);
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
