import { WorkflowNotFoundError } from "@temporalio/client";
import { encode } from "eventsource-encoder";
import { isChunkEvent } from "../protocol/chunks.js";
import type { PipelineEvent } from "../protocol/events.js";
import { markOf, Position } from "./cursor.js";
import type { EventStream } from "./event-stream.js";
import { type Audience, markPublic, publicEvent } from "./public-events.js";
import type { Run } from "./run.js";

export interface SseOptions extends Audience {
  /** The request that is being answered. `Last-Event-ID` says where to resume, and its signal stops the reading. */
  request?: Pick<Request, "headers"> & Partial<Pick<Request, "signal">>;
  /** For frameworks with no web `Request`. */
  lastEventId?: string;
  /** What the browser is sent for an event; `undefined` leaves it out. Default: `publicEvent`. */
  select?: (event: PipelineEvent) => unknown;
}

/** Proxies close a connection that stays silent. */
const KEEPALIVE_MS = 15_000;
/** How long the headers wait for the first event, which decides the status. */
const FIRST_EVENT_MS = 1_000;
/** The status that proxies log for a request whose client has gone. */
const CLIENT_CLOSED = 499;

const HEADERS = { "content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no" };

/** The selected events as frames. `sent` holds the marks of the channels that the browser has been sent a part of. */
async function* eventFrames(events: EventStream, sent: Set<string>, options: SseOptions): AsyncGenerator<string> {
  const { select = publicEvent } = options;
  for await (const delivery of events.deliveries()) {
    const { event, released } = delivery;
    // A `select` that has passed the chunks as they came must not get them a second time.
    if (released && isChunkEvent(event) && sent.has(markOf(event))) continue;
    markPublic(delivery, options);
    const data = select(event);
    if (data === undefined) continue;
    if (isChunkEvent(event) && !released) sent.add(markOf(event));
    // A browser can decode an id, and the length of a private text can give the text away.
    yield encode({ id: events.cursorWithMarks(sent), data: JSON.stringify(data) });
  }
}

/** Gives a function for the next frame: a comment if none comes in time, and nothing at the end or after an abort. */
function withKeepalive(frames: AsyncGenerator<string>, signal: AbortSignal) {
  let pending: Promise<IteratorResult<string>> | undefined;
  return async (patienceMs: number): Promise<string | undefined> => {
    let timer: NodeJS.Timeout | undefined;
    const silence = new Promise<void>((resolve) => {
      timer = setTimeout(resolve, patienceMs);
    });
    try {
      pending ??= frames.next();
      const next = await Promise.race([pending, silence]);
      if (!next) return encode({ comment: "waiting" });
      pending = undefined;
      return next.done ? undefined : next.value;
    } catch (error) {
      if (signal.aborted) return undefined;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  };
}

/**
 * A run as server-sent events, each a JSON `message`, read no faster than the browser takes them. Once all have been
 * sent it answers 204, which stops `EventSource`.
 */
export async function sseResponse(run: Run, options: SseOptions = {}): Promise<Response> {
  const { request } = options;
  if (request?.signal?.aborted) return new Response(null, { status: CLIENT_CLOSED });
  const after = options.lastEventId ?? request?.headers.get("last-event-id") ?? undefined;
  let position: Position;
  try {
    position = Position.parse(after);
  } catch {
    return new Response("Last-Event-ID is not a cursor.", { status: 400 });
  }

  const reading = new AbortController();
  const frames = eventFrames(run.events({ after, signal: reading.signal }), new Set(position.text.keys()), options);
  const nextFrame = withKeepalive(frames, reading.signal);
  async function stop(): Promise<void> {
    request?.signal?.removeEventListener("abort", stop);
    reading.abort();
    await frames.return(undefined);
  }
  request?.signal?.addEventListener("abort", stop);

  let first: string | undefined;
  try {
    first = await nextFrame(FIRST_EVENT_MS);
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return new Response("No such run.", { status: 404 });
    throw error;
  }
  if (first === undefined) return new Response(null, { status: reading.signal.aborted ? CLIENT_CLOSED : 204 });

  const body = new ReadableStream<string>({
    start: (controller) => controller.enqueue(encode({ retry: 1_000 }) + first),
    async pull(controller) {
      const frame = await nextFrame(KEEPALIVE_MS);
      if (frame === undefined) controller.close();
      else controller.enqueue(frame);
    },
    cancel: stop,
  });
  return new Response(body.pipeThrough(new TextEncoderStream()), { headers: HEADERS });
}
