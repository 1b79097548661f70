import { WorkflowNotFoundError } from "@temporalio/client";
import { encode } from "eventsource-encoder";
import { isChunkEvent } from "../protocol/chunks.js";
import type { PipelineEvent } from "../protocol/events.js";
import { markOf, Position } from "./cursor.js";
import type { Delivery } from "./delivery.js";
import type { EventStream } from "./event-stream.js";
import { Partials, requirePipeline, schemaOf } from "./partials.js";
import { type Audience, isShown, publicChunk, publicEvent, showAs } from "./public-events.js";
import type { Run } from "./run.js";
import { FrameReader, SSE_HEADERS } from "./sse-body.js";

export interface SseOptions extends Audience {
  /** The request that is being answered. `Last-Event-ID` says where to resume, and its signal stops the reading. */
  request?: Pick<Request, "headers"> & Partial<Pick<Request, "signal">>;
  /** For frameworks with no web `Request`. */
  lastEventId?: string;
  /** Sends `stage:llm-partial` in place of the JSON text of a structured answer. The run must have its pipeline value. */
  partials?: boolean;
  /** What the browser is sent for an event; `undefined` leaves it out. Default: `publicEvent`. */
  select?: (event: PipelineEvent) => unknown;
}

/** How long the headers wait for the first event, which decides the status. */
const FIRST_EVENT_MS = 1_000;
/** The status that proxies log for a request whose client has gone. */
const CLIENT_CLOSED = 499;

const HEADERS = { ...SSE_HEADERS, "cache-control": "no-store" };

/** What the browser may see of the model's words in a delivery. */
function contentOf(delivery: Delivery, partials: Partials, options: SseOptions): unknown {
  const chunk = publicChunk(delivery, options);
  if (!options.partials || !schemaOf(delivery.definition) || !isShown(delivery, options)) return chunk;
  return chunk && chunk.kind !== "stage:llm-text-delta" ? chunk : partials.take(delivery);
}

/** The selected events as frames. `sent` holds the marks of the channels that the browser has been sent a part of. */
async function* eventFrames(events: EventStream, sent: Set<string>, options: SseOptions): AsyncGenerator<string> {
  const { select = publicEvent } = options;
  const partials = new Partials();
  for await (const delivery of events.deliveries()) {
    const { event, released } = delivery;
    // A `select` that has passed the chunks as they came must not get them a second time.
    if (released && isChunkEvent(event) && sent.has(markOf(event))) continue;
    showAs(event, contentOf(delivery, partials, options));
    const data = select(event);
    if (data === undefined) continue;
    if (isChunkEvent(event) && !released) sent.add(markOf(event));
    // A browser can decode an id, and the length of a private text can give the text away.
    yield encode({ id: events.cursorWithMarks(sent), data: JSON.stringify(data) });
  }
}

/**
 * A run as server-sent events, each a JSON `message`, read no faster than the browser takes them. Once all have been
 * sent it answers 204, which stops `EventSource`.
 */
export async function sseResponse(run: Run, options: SseOptions = {}): Promise<Response> {
  const { request } = options;
  if (options.partials) requirePipeline(run.pipeline);
  if (request?.signal?.aborted) return new Response(null, { status: CLIENT_CLOSED });
  const after = options.lastEventId ?? request?.headers.get("last-event-id") ?? undefined;
  let position: Position;
  try {
    position = Position.parse(after);
  } catch {
    return new Response("Last-Event-ID is not a cursor.", { status: 400 });
  }

  const sent = new Set(position.text.keys());
  const frames = new FrameReader(
    (signal) => eventFrames(run.events({ after, signal }), sent, options),
    request?.signal,
  );
  let first: string | undefined;
  try {
    first = await frames.next(FIRST_EVENT_MS);
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return new Response("No such run.", { status: 404 });
    throw error;
  }
  if (first === undefined) return new Response(null, { status: frames.isStopped ? CLIENT_CLOSED : 204 });
  return new Response(frames.body(encode({ retry: 1_000 }) + first), { headers: HEADERS });
}
