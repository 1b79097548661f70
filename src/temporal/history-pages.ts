import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, isGrpcServiceError, WorkflowNotFoundError } from "@temporalio/client";
import type { temporal } from "@temporalio/proto";

export type HistoryEvent = temporal.api.history.v1.IHistoryEvent;

/** Without `runId`, the newest run of that workflow id. */
export interface RunRef {
  workflowId: string;
  runId?: string;
}

export interface ReadOptions {
  /** Waits for new events until the run closes. Otherwise reading ends with what is there. */
  follow?: boolean;
  signal?: AbortSignal;
  /** Waits out a server that is down from the first page on, and not only once reading has begun. */
  patient?: boolean;
}

const NOT_FOUND = 5;
/** gRPC's codes for cancelled, unknown, deadline exceeded, resource exhausted, aborted, internal and unavailable. */
const PASSING = new Set([1, 2, 4, 8, 10, 13, 14]);
const OUTAGE_MS = 600_000;

function grpcCode(error: unknown): number | undefined {
  if (isGrpcServiceError(error)) return error.code;
  return error instanceof Error ? grpcCode(error.cause) : undefined;
}

/** Makes a call that `signal` aborts. The SDK never removes its listeners, so it is given a signal of its own. */
export async function abortable<T>(
  client: Client,
  signal: AbortSignal | undefined,
  call: () => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const own = new AbortController();
  const abort = (): void => own.abort();
  setMaxListeners(0, own.signal);
  signal?.addEventListener("abort", abort);
  try {
    return await client.withAbortSignal(own.signal, call);
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

/** Repeats a call to Temporal while the server is restarting or overloaded, for ten minutes at most. */
export async function throughOutage<T>(call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  let giveUpAt: number | undefined;
  for (;;) {
    try {
      return await call();
    } catch (error) {
      signal?.throwIfAborted();
      giveUpAt ??= Date.now() + OUTAGE_MS;
      if (!PASSING.has(grpcCode(error) ?? 0) || Date.now() > giveUpAt) throw error;
      await sleep(250 + Math.random() * 250, undefined, { signal });
    }
  }
}

export function runNotFound(client: Client, { workflowId, runId }: RunRef): WorkflowNotFoundError {
  const message = `There is no run "${workflowId}" in namespace "${client.options.namespace}". Temporal forgets a run when its retention period is over.`;
  return new WorkflowNotFoundError(message, workflowId, runId);
}

/** A run's raw history, a page at a time. Reading needs no worker, and adds nothing to the run. */
export async function* historyPages(
  client: Client,
  { workflowId, runId }: RunRef,
  { follow = false, signal, patient, pageSize }: ReadOptions & { pageSize?: number } = {},
): AsyncGenerator<HistoryEvent[]> {
  let nextPageToken: Uint8Array | undefined;
  do {
    const request = () =>
      client.workflowService.getWorkflowExecutionHistory({
        namespace: client.options.namespace,
        execution: { workflowId, runId },
        waitNewEvent: follow,
        maximumPageSize: pageSize,
        nextPageToken,
      });
    const read = () => abortable(client, signal, request);
    const page = await (nextPageToken || patient ? throughOutage(read, signal) : read()).catch((error: unknown) => {
      throw grpcCode(error) === NOT_FOUND ? runNotFound(client, { workflowId, runId }) : error;
    });
    nextPageToken = page.nextPageToken;
    yield page.history?.events ?? [];
  } while (nextPageToken?.length);
}
