import { addAbortListener } from "node:events";

/** Nobody reads it, and the default reason captures a stack trace several times in every call. */
const SCOPE_ENDED = new DOMException("The request is no longer needed.", "AbortError");

/**
 * A controller that follows a signal until it is disposed of, and aborts then. SDKs never take their listeners off a
 * signal, so each request is given one of these instead of the caller's own, which may be long-lived.
 */
export function scopedAbort(parent: AbortSignal | undefined): AbortController & Disposable {
  const controller = new AbortController();
  if (parent?.aborted) controller.abort(parent.reason);
  const listener = parent && addAbortListener(parent, () => controller.abort(parent.reason));
  return Object.assign(controller, {
    [Symbol.dispose]() {
      listener?.[Symbol.dispose]();
      controller.abort(SCOPE_ENDED);
    },
  });
}
