import { WorkflowNotFoundError } from "@temporalio/client";
import { encode } from "eventsource-encoder";
import type { PipelineEvent } from "../protocol/events.js";
import type { EventStream } from "./event-stream.js";
import type { Run } from "./run.js";

export interface SseOptions {
  /** The request that is being answered. Its `Last-Event-ID` header says where to resume. */
  request?: Pick<Request, "headers">;
  /** For frameworks with no web `Request`. */
  lastEventId?: string;
  /** What the browser is sent for an event; `undefined` leaves it out. Default: `publicEvent`. */
  select?: (event: PipelineEvent) => unknown;
}

const PUBLIC_KINDS = new Set<PipelineEvent["kind"]>([
  "pipeline:start",
  "pipeline:end",
  "stage:start",
  "stage:end",
  "stage:retry",
  "stage:progress",
  "stage:llm-text-delta",
]);

/** Proxies close a connection that stays silent. */
const KEEPALIVE_MS = 15_000;

/** Status and text. Prompts, tool calls, questions, response ids and the messages of errors stay on the server. */
export function publicEvent(event: PipelineEvent): unknown {
  if (PUBLIC_KINDS.has(event.kind)) return event;
  if (event.kind !== "stage:approval-requested") return undefined;
  const { question: _, ...rest } = event;
  return rest;
}

/** A run as server-sent events, each a JSON `message`. Once all have been sent it answers 204, which stops `EventSource`. */
export async function sseResponse(run: Run, options: SseOptions = {}): Promise<Response> {
  const { request, select = publicEvent } = options;
  const after = options.lastEventId ?? request?.headers.get("last-event-id") ?? undefined;
  const stop = new AbortController();
  let events: EventStream;
  try {
    events = run.events({ after, signal: stop.signal });
  } catch {
    return new Response("Last-Event-ID is not a cursor.", { status: 400 });
  }

  const iterator = events[Symbol.asyncIterator]();
  let pending: Promise<IteratorResult<PipelineEvent>> | undefined;
  /** The next frame, a comment if none comes in time, or nothing at the end. */
  async function nextFrame(patienceMs: number): Promise<string | undefined> {
    let timer: NodeJS.Timeout | undefined;
    const silence = new Promise<void>((resolve) => {
      timer = setTimeout(resolve, patienceMs);
    });
    try {
      for (;;) {
        pending ??= iterator.next();
        const next = await Promise.race([pending, silence]);
        if (!next) return encode({ comment: "waiting" });
        pending = undefined;
        if (next.done) return undefined;
        const data = select(next.value);
        if (data !== undefined) return encode({ id: events.cursor, data: JSON.stringify(data) });
      }
    } finally {
      clearTimeout(timer);
    }
  }

  let first: string | undefined;
  try {
    first = await nextFrame(1_000);
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return new Response("No such run.", { status: 404 });
    throw error;
  }
  if (first === undefined) return new Response(null, { status: 204 });

  const body = new ReadableStream<string>({
    start: (controller) => controller.enqueue(encode({ retry: 1_000 }) + first),
    async pull(controller) {
      const frame = await nextFrame(KEEPALIVE_MS);
      if (frame === undefined) controller.close();
      else controller.enqueue(frame);
    },
    async cancel() {
      stop.abort();
      await Promise.allSettled([pending, iterator.return(undefined)]);
    },
  });
  const headers = { "content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no" };
  return new Response(body.pipeThrough(new TextEncoderStream()), { headers });
}
