import { setTimeout as sleep } from "node:timers/promises";
import type { Response } from "openai/resources/responses/responses";
import { scopedAbort } from "../abort.js";
import { amendError, ModelError } from "../model-error.js";
import { EventReader } from "./event-reader.js";
import { isPending } from "./read-response.js";
import type { Events, ResponsesApi } from "./responses-api.js";

export interface FollowOptions {
  streams: boolean;
  /** How long reads may keep failing before the call gives up. */
  outageMs: number;
  signal?: AbortSignal;
  onTextDelta?: (delta: string) => void;
}

/** Silence after which a stream is doubted. A resumed one is doubted sooner, as it may never send anything. */
const SILENCE_MS = { created: 5000, resumed: 2000, longest: 15_000 };
/** A watcher stops after this many connections in a row that brought nothing. */
const WATCH_TRIES = 12;

/** The pause before asking again: it grows with the wait so far, so it adds a fifth to that wait at most. */
function pauseMs(waitedMs: number): number {
  return Math.min(Math.max(waitedMs / 5, 100), 5000);
}

/** The error for a response that could not be read, and may be fine. */
export function unreadable(error: ModelError, responseId: string): ModelError {
  return error.code === "response_lost" ? error : amendError(error, { responseId, stillRunning: true, billed: true });
}

/** Reads a background response to its end: by its stream where that works, and by polling where it does not. */
export async function follow(
  api: ResponsesApi,
  id: string,
  options: FollowOptions,
  created?: { response: Response; events?: Events },
): Promise<Response> {
  using scope = scopedAbort(options.signal);
  const { signal } = scope;
  const reader = new EventReader(options.streams ? options.onTextDelta : undefined);
  if (created) reader.read({ type: "response.created", response: created.response, sequence_number: 0 });
  let heardAt = Date.now();
  let failingSince: number | undefined;
  let notBefore = 0;
  let onCreatingConnection = created?.events !== undefined;

  async function poll(): Promise<Response | undefined> {
    if (Date.now() < notBefore) return undefined;
    try {
      const response = await api.get(id, signal);
      failingSince = undefined;
      return isPending(response) ? undefined : response;
    } catch (error) {
      if (!ModelError.is(error)) throw error;
      notBefore = Date.now() + (error.retryAfterMs ?? 0);
      // A gateway may lack the route, or the key the right to read, and the open stream needs neither.
      if (onCreatingConnection) return undefined;
      failingSince = Math.max(failingSince ?? Date.now(), heardAt);
      const hopeless = !error.retryable || error.code === "response_lost";
      if (hopeless || notBefore - failingSince >= options.outageMs) throw unreadable(error, id);
      return undefined;
    }
  }

  async function read(): Promise<Response> {
    let { streams } = options;
    if (created && !streams) await sleep(pauseMs(0), undefined, { signal });
    for (let events = created?.events; ; events = undefined) {
      if (streams && Date.now() >= notBefore) {
        const end = await drain(events ?? api.stream(id, reader.cursor, signal), reader, signal, () => {
          heardAt = Date.now();
        });
        if (end.response) return end.response;
        onCreatingConnection = false;
        if (end.progressed) continue;
        streams = !end.refused;
      }
      const response = await poll();
      if (response) return response;
      await sleep(pauseMs(Date.now() - heardAt), undefined, { signal });
    }
  }

  // Silence is normal while a response is queued or reasoning, so the stream stays open beside these polls.
  async function pollWhenSilent(): Promise<Response> {
    const limit = created ? SILENCE_MS.created : SILENCE_MS.resumed;
    for (;;) {
      const silence = Date.now() - heardAt;
      const wait = silence < limit ? limit - silence : Math.min(silence / 2, SILENCE_MS.longest);
      await sleep(wait, undefined, { signal });
      const response = Date.now() - heardAt >= limit && (await poll());
      if (response) return response;
    }
  }

  const response = await Promise.race(options.streams ? [read(), pollWhenSilent()] : [read()]);
  scope[Symbol.dispose]();
  return reader.finish(response, api.source);
}

/** Reads a response's text by its stream alone, for as long as that works. Says whether it reached the end. */
export async function watch(
  api: ResponsesApi,
  id: string,
  signal: AbortSignal,
  onTextDelta: (delta: string) => void,
): Promise<boolean> {
  const reader = new EventReader(onTextDelta);
  for (let fruitless = 0; fruitless < WATCH_TRIES && !signal.aborted; ) {
    const end = await drain(api.stream(id, reader.cursor, signal), reader, signal);
    if (end.response) reader.catchUp(end.response);
    if (end.response || end.refused) return !end.refused;
    fruitless = end.progressed ? 0 : fruitless + 1;
    if (fruitless > 0) await sleep(50 * fruitless, undefined, { signal }).catch(() => {});
  }
  return false;
}

/** Reads one connection until it ends, for whatever reason. `refused` means that another would fare no better. */
async function drain(
  events: Events,
  reader: EventReader,
  signal: AbortSignal,
  onProgress?: () => void,
): Promise<{ response?: Response; progressed: boolean; refused: boolean }> {
  const after = reader.cursor ?? -1;
  let progressed = false;
  try {
    for await (const event of events) {
      if (signal.aborted) break;
      // A proxy may drop the cursor and replay from the start.
      if (!(event.sequence_number > after)) continue;
      const response = reader.read(event);
      if (response) return { response, progressed: true, refused: false };
      progressed = true;
      onProgress?.();
    }
    return { progressed, refused: false };
  } catch (error) {
    if (!ModelError.is(error)) throw error;
    return { progressed, refused: !error.retryable || error.code === "response_lost" };
  }
}
