/**
 * Runs `work` on each item, at most `concurrency` at a time, taking an item only when there is room for it. It stops
 * at an abort or the first error, which it throws, and does not wait for work in flight: `signal` tells that work so.
 */
export async function runEach<T>(
  items: AsyncIterable<T>,
  options: { concurrency: number; signal: AbortSignal },
  work: (item: T, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const failure = new AbortController();
  const stopped = AbortSignal.any([options.signal, failure.signal]);
  let active = 0;
  let wake = () => {};
  stopped.addEventListener("abort", () => wake());
  const untilFewerThan = async (count: number) => {
    while (active >= count && !stopped.aborted) await new Promise<void>((resolve) => (wake = resolve));
  };
  try {
    for await (const item of items) {
      await untilFewerThan(options.concurrency);
      if (stopped.aborted) break;
      active++;
      work(item, stopped)
        .catch((error) => failure.abort(error))
        .finally(() => {
          active--;
          wake();
        });
    }
    await untilFewerThan(1);
  } catch (error) {
    failure.abort(error);
  }
  if (!options.signal.aborted) failure.signal.throwIfAborted();
}
