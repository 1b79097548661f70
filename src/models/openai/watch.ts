import { setTimeout as sleep } from "node:timers/promises";
import type { Listeners } from "../answer-feed.js";
import { EventReader } from "./event-reader.js";
import { pauseMs, ReadPatience } from "./patience.js";
import { readStream } from "./read-stream.js";
import type { ResponsesApi } from "./responses-api.js";

/** A watcher stops after this many connections in a row that brought nothing. 404s are limited by time instead. */
const MAX_EMPTY_CONNECTIONS = 12;

/** Reads a response's text by its stream alone, for as long as that works. Says whether it reached the end. */
export async function watch(
  api: ResponsesApi,
  id: string,
  { signal, outageMs, ...listeners }: Listeners & { signal: AbortSignal; outageMs: number },
): Promise<boolean> {
  const reader = new EventReader(listeners);
  const patience = new ReadPatience(outageMs);
  const pause = (ms: number) => sleep(ms, undefined, { signal }).catch(() => {});
  let heardAt = Date.now();
  let emptyConnections = 0;
  while (emptyConnections < MAX_EMPTY_CONNECTIONS && !signal.aborted) {
    const end = await readStream(api.stream(id, reader.cursor, signal), reader, signal);
    if (end.response) {
      reader.catchUp(end.response);
      return true;
    }
    if (end.failure === "refused") return false;
    if (end.progressed) {
      patience.succeeded();
      heardAt = Date.now();
      emptyConnections = 0;
    } else if (end.failure === "missing") {
      if (patience.givesUpOnMissing()) return false;
      await pause(pauseMs(Date.now() - heardAt));
    } else {
      await pause(50 * ++emptyConnections);
    }
  }
  return false;
}
