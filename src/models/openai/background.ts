import { addAbortListener } from "node:events";
import type { Response, ResponseCreateParams } from "openai/resources/responses/responses";
import { scopedAbort } from "../../abort.js";
import { abandonResponse } from "../abandon-response.js";
import { amendError, ModelError } from "../model-error.js";
import type { RoundRequest } from "../round.js";
import { type FollowOptions, follow } from "./follow.js";
import { isPending } from "./read-response.js";
import { backgroundUnsupported, type Events, type ResponsesApi } from "./responses-api.js";

/**
 * How long an aborted call still waits for its id, without which nobody could resume or stop the response. It leaves
 * a worker time to exit within the 30 s that it is usually given after SIGTERM.
 */
const ID_WAIT_MS = 25_000;

/** Creates a response that outlives its connection, reports its id, and reads it to its end. */
export async function createInBackground(
  api: ResponsesApi,
  body: ResponseCreateParams,
  request: RoundRequest,
  options: FollowOptions,
): Promise<Response> {
  const { signal, onResumable, onResponseCreated } = request;
  signal?.throwIfAborted();
  using post = scopedAbort(undefined);
  const sent = { store: true, ...body, background: true };
  const events = options.streams ? api.createStream(sent, post.signal) : undefined;
  let timer: NodeJS.Timeout | undefined;
  using _grace = signal && addAbortListener(signal, () => (timer = setTimeout(() => post.abort(), ID_WAIT_MS).unref()));
  const created = await (events ? firstResponse(events, api) : api.create(sent, post.signal)).finally(() =>
    clearTimeout(timer),
  );
  if (created.background !== true) {
    const message = `${api.source}: the server ignored background: true, so its responses would not survive a crash.`;
    throw backgroundUnsupported(new ModelError("background_unsupported", message));
  }

  try {
    onResumable?.(created.id);
    signal?.throwIfAborted();
    if (options.streams) onResponseCreated?.(created.id);
    else if (!isPending(created)) return created;
    return await follow(api, created.id, options, { response: created, events });
  } catch (error) {
    if (onResumable) throw error;
    // Nobody else holds the id. If the cancel fails too, the first error is still the one to report.
    const isLost = ModelError.is(error) && error.code === "response_lost";
    await (isLost ? api.cancel(created.id).catch(() => {}) : abandonResponse(api, created.id));
    throw ModelError.is(error) ? amendError(error, { stillRunning: undefined }) : error;
  }
}

async function firstResponse(events: Events, { source }: ResponsesApi): Promise<Response> {
  // Not `for await`, which would close the stream on leaving.
  for (let next = await events.next(); !next.done; next = await events.next()) {
    if ("response" in next.value) return next.value.response;
  }
  throw new ModelError("transient", `${source}: the stream ended before the response's id came.`);
}
