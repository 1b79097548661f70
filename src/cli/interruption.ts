/**
 * Aborts at Ctrl-C or SIGTERM, which from now on no longer end the process. Repeats are ignored: under `npx` one
 * Ctrl-C arrives twice, and the second must not cut a hand-over short.
 */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => controller.abort());
  return controller.signal;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve(), { once: true });
  });
}
