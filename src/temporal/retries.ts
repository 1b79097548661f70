import { setMaxListeners } from "node:events";
import { type Client, isGrpcServiceError } from "@temporalio/client";
import pRetry from "p-retry";
import { scopedAbort } from "../abort.js";

const OUTAGE_MS = 600_000;

const GRPC = { notFound: 5, resourceExhausted: 8 } as const;
/** gRPC's codes for cancelled, unknown, deadline exceeded, resource exhausted, aborted, internal and unavailable. */
const PASSING = new Set([1, 2, 4, GRPC.resourceExhausted, 10, 13, 14]);

function grpcError(error: unknown): (Error & { code: number }) | undefined {
  if (isGrpcServiceError(error)) return error;
  return error instanceof Error ? grpcError(error.cause) : undefined;
}

export function isNotFound(error: unknown): boolean {
  return grpcError(error)?.code === GRPC.notFound;
}

/** The reply was over the connection's own limit on a message. It has the code of an overload, but does not pass. */
function isTooLarge(error: unknown): boolean {
  const { code, message = "" } = grpcError(error) ?? {};
  return code === GRPC.resourceExhausted && /larger than|too large/i.test(message);
}

/** Whether a call failed because the server is restarting or overloaded. */
export function isUnavailable(error: unknown): boolean {
  return PASSING.has(grpcError(error)?.code ?? 0) && !isTooLarge(error);
}

/** Makes a call that `signal` aborts. The SDK never removes its listeners, so it is given a signal of its own. */
export async function abortable<T>(
  client: Client,
  signal: AbortSignal | undefined,
  call: () => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  using own = scopedAbort(signal, { abortsOnDispose: false });
  setMaxListeners(0, own.signal);
  try {
    return await client.withAbortSignal(own.signal, call);
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  }
}

/** Repeats a short call to Temporal while the server is unavailable, for ten minutes at most. */
export function retryWhileUnavailable<T>(call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  return pRetry(call, {
    retries: Number.POSITIVE_INFINITY,
    factor: 1,
    minTimeout: 250,
    randomize: true,
    maxRetryTime: OUTAGE_MS,
    shouldRetry: ({ error }) => isUnavailable(error),
    signal,
  });
}
