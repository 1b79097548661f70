import type { Response } from "openai/resources/responses/responses";
import { ModelError } from "../model-error.js";
import type { EventReader } from "./event-reader.js";
import type { Events } from "./responses-api.js";

/** How one connection to a response's stream ended. */
export interface StreamEnd {
  /** The whole response, if the stream reached its last event. */
  response?: Response;
  /** Whether the connection brought any event that had not been read before. */
  progressed: boolean;
  /** `missing` is a 404, which may pass. `refused` means that another connection would fare no better. */
  failure?: "missing" | "refused";
}

/** Reads one connection until it ends, for whatever reason. */
export async function readStream(
  events: Events,
  reader: EventReader,
  signal: AbortSignal,
  onProgress?: () => void,
): Promise<StreamEnd> {
  const after = reader.cursor ?? -1;
  let progressed = false;
  try {
    for await (const event of events) {
      if (signal.aborted) break;
      // A proxy may drop the cursor and replay from the start.
      if (!(event.sequence_number > after)) continue;
      const response = reader.read(event);
      if (response) return { response, progressed: true };
      progressed = true;
      onProgress?.();
    }
    return { progressed };
  } catch (error) {
    if (!ModelError.is(error)) throw error;
    if (error.code === "response_lost") return { progressed, failure: "missing" };
    return error.retryable ? { progressed } : { progressed, failure: "refused" };
  }
}
