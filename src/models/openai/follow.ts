import { setTimeout as sleep } from "node:timers/promises";
import type { Response } from "openai/resources/responses/responses";
import { scopedAbort } from "../../abort.js";
import type { Listeners } from "../answer-feed.js";
import { amendError, ModelError } from "../model-error.js";
import { EventReader } from "./event-reader.js";
import { pauseMs, ReadPatience } from "./patience.js";
import { isPending } from "./read-response.js";
import { readStream } from "./read-stream.js";
import type { Events, ResponsesApi } from "./responses-api.js";

export interface FollowOptions extends Listeners {
  streams: boolean;
  /** How long reads may keep failing before the call gives up. */
  outageMs: number;
  signal?: AbortSignal;
}

/** After this much silence a stream is polled as well. That is sooner on a resume, which may never send anything. */
const SILENCE_MS = { created: 5000, resumed: 2000, longest: 15_000 };

/** The error for a response that could not be read. Unless it is lost, the response itself may be fine. */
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
  const reader = new EventReader(options.streams ? options : {});
  if (created) reader.read({ type: "response.created", response: created.response, sequence_number: 0 });
  const patience = new ReadPatience(options.outageMs);
  let heardAt = Date.now();
  let notBefore = 0;
  let onCreatingConnection = created?.events !== undefined;

  async function poll(): Promise<Response | undefined> {
    if (Date.now() < notBefore) return undefined;
    try {
      const response = await api.get(id, signal);
      patience.succeeded();
      return isPending(response) ? undefined : response;
    } catch (error) {
      if (!ModelError.is(error)) throw error;
      notBefore = Date.now() + (error.retryAfterMs ?? 0);
      // A gateway may lack the route, or the key the right to read, and the open stream needs neither.
      if (onCreatingConnection) return undefined;
      if (patience.givesUpOn(error)) throw unreadable(error, id);
      return undefined;
    }
  }

  async function read(): Promise<Response> {
    let { streams } = options;
    if (created && !streams) await sleep(pauseMs(0), undefined, { signal });
    for (let events = created?.events; ; events = undefined) {
      if (streams && Date.now() >= notBefore) {
        const end = await readStream(events ?? api.stream(id, reader.cursor, signal), reader, signal, () => {
          heardAt = Date.now();
          patience.succeeded();
        });
        if (end.response) return end.response;
        onCreatingConnection = false;
        if (end.progressed) continue;
        // After a 404 the poll below decides whether the response is lost, and streaming is tried again if it is not.
        streams = end.failure !== "refused";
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
