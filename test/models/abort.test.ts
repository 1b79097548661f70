import { getEventListeners } from "node:events";
import { expect, test, vi } from "vitest";
import { untilAborted } from "../../src/abort.js";

test("untilAborted settles like its work, and leaves no listener behind", async () => {
  const { signal } = new AbortController();
  expect(await untilAborted(signal, Promise.resolve(1))).toBe(1);
  expect(await untilAborted(signal, (given) => given)).toBe(signal);
  await expect(untilAborted(signal, Promise.reject("broken"))).rejects.toBe("broken");
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

test("an abort rejects at once, although the work ignores it", async () => {
  const stop = new AbortController();
  const waiting = untilAborted(stop.signal, new Promise(() => {}));
  stop.abort("stop");
  await expect(waiting).rejects.toBe("stop");
});

test("after an abort no work is started, and a promise's own outcome is dropped", async () => {
  const start = vi.fn();
  for (const work of [() => start, () => Promise.resolve(1), () => Promise.reject("late")]) {
    await expect(untilAborted(AbortSignal.abort("stop"), work())).rejects.toBe("stop");
  }
  expect(start).not.toHaveBeenCalled();
});
