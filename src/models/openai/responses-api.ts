import type { APIPromise, OpenAI } from "openai";
import type { Response, ResponseCreateParams, ResponseStreamEvent } from "openai/resources/responses/responses";
import { scopedAbort } from "../../abort.js";
import { parseJson } from "../answer.js";
import { classifyError, readFault, tooSlowUnstreamed } from "../classify-error.js";
import type { LlmRequest } from "../model.js";
import { amendError, type ModelError } from "../model-error.js";
import { reportRateLimits } from "../rate-limit-headers.js";
import { NO_RETRIES } from "./connection.js";
import { isPending } from "./read-response.js";

export type Events = AsyncGenerator<ResponseStreamEvent, void>;

/** The options of requests that do not wait for a model. */
const QUICK = { ...NO_RETRIES, timeout: 20_000 };

/** The requests of the Responses API. Each is sent once, and fails with a `ModelError`. */
export class ResponsesApi {
  readonly #responses: OpenAI["responses"];
  readonly #onRateLimits: LlmRequest["onRateLimits"];
  /** The name with which every error message begins. */
  readonly source: string;

  constructor(client: OpenAI, source: string, onRateLimits?: LlmRequest["onRateLimits"]) {
    this.#onRateLimits = onRateLimits;
    this.#responses = client.responses;
    this.source = source;
  }

  async create(body: ResponseCreateParams, signal: AbortSignal | undefined): Promise<Response> {
    const sentAt = Date.now();
    try {
      const post = this.#responses.create({ ...body, stream: false }, { ...NO_RETRIES, signal });
      return await bodyOf(post, this.#onRateLimits);
    } catch (error) {
      const classified = this.#createError(error, body);
      throw body.background ? classified : tooSlowUnstreamed(classified, Date.now() - sentAt, 'mode: "stream"');
    }
  }

  createStream(body: ResponseCreateParams, signal: AbortSignal | undefined): Events {
    return events(
      async (signal) => {
        const post = this.#responses.create({ ...body, stream: true }, { ...NO_RETRIES, signal });
        const { data, response } = await post.withResponse();
        reportRateLimits(response.headers, this.#onRateLimits);
        // A server that ignores `stream` has still made the response, and the SDK would read it as an empty stream.
        const isJson = response.headers.get("content-type")?.includes("application/json");
        return isJson ? eventsOf(checked(parseJson(await response.text()))) : data;
      },
      (error) => this.#createError(error, body),
      signal,
    );
  }

  async get(id: string, signal?: AbortSignal): Promise<Response> {
    using scope = scopedAbort(signal);
    try {
      return await bodyOf(this.#responses.retrieve(id, {}, { ...QUICK, signal: scope.signal }));
    } catch (error) {
      throw this.#readError(error, id);
    }
  }

  stream(id: string, after: number | undefined, signal: AbortSignal): Events {
    const query = { stream: true, ...(after !== undefined && { starting_after: after }) } as const;
    return events(
      (signal) => this.#responses.retrieve(id, query, { ...NO_RETRIES, signal }),
      (error) => this.#readError(error, id),
      signal,
    );
  }

  async cancel(id: string): Promise<"missing" | undefined> {
    try {
      await this.#responses.cancel(id, QUICK);
    } catch (error) {
      const { status } = readFault(error);
      if (status === 404) return "missing";
      // 400 is the answer for a response that has ended.
      if (status !== 400) throw classifyError(error, this.source);
    }
    return undefined;
  }

  #createError(error: unknown, body: ResponseCreateParams): ModelError {
    const classified = classifyError(error, this.source);
    const refused =
      classified.code === "invalid_request" && /background|(?<!vector[ _])\bstore\b/i.test(classified.message);
    return body.background && refused ? backgroundUnsupported(classified) : classified;
  }

  #readError(error: unknown, id: string): ModelError {
    const classified = classifyError(error, this.source);
    if (readFault(error).status !== 404) return classified;
    const message = `${this.source}: the provider cannot find ${id}.`;
    return amendError(classified, { code: "response_lost", message, responseId: id, billed: true });
  }
}

export function backgroundUnsupported(error: ModelError): ModelError {
  const advice = 'Use openai(model, { mode: "stream" }) with this server; a crash then sends the call again.';
  return amendError(error, { code: "background_unsupported", message: `${error.message} ${advice}` });
}

/** Reads the body without the SDK's parser, which throws on a response whose `output` is null. */
async function bodyOf(request: APIPromise<Response>, onRateLimits?: LlmRequest["onRateLimits"]): Promise<Response> {
  const reply = await request.asResponse();
  reportRateLimits(reply.headers, onRateLimits);
  // A tracing library that wraps the SDK may have run that parser already, and a body can be read only once.
  return checked(reply.bodyUsed ? await request : parseJson(await reply.text()));
}

/** A gateway may answer 200 with anything, so a body counts as a response only if it has an id. */
function checked(body: unknown): Response {
  const response = body as Response | undefined;
  if (typeof response?.id === "string") return withOutputList(response);
  if (response?.error) throw body;
  throw new Error("The reply is not a Responses API response. Check the base URL.");
}

/** Azure sends null where a response has no output yet. */
function withOutputList(response: Response): Response {
  return { ...response, output: response.output ?? [] };
}

/** A whole response as the shortest stream that could have carried it. */
function eventsOf(response: Response): ResponseStreamEvent[] {
  const created = { type: "response.created", response, sequence_number: 0 } as const;
  return isPending(response) ? [created] : [created, { type: "response.completed", response, sequence_number: 1 }];
}

/** Yields a stream's events, but not keepalives, which are numbered separately. Leaving it closes the connection. */
async function* events(
  open: (signal: AbortSignal) => Promise<AsyncIterable<ResponseStreamEvent> | ResponseStreamEvent[]>,
  classify: (error: unknown) => ModelError,
  signal: AbortSignal | undefined,
): Events {
  using scope = scopedAbort(signal);
  try {
    for await (const event of await open(scope.signal)) {
      if (event.type === "error") throw event;
      // The SDK's types leave keepalives out.
      if ((event.type as string) === "keepalive") continue;
      // Some gateways end with this event, which is the Realtime API's.
      if ((event.type as string) === "response.done") Object.assign(event, { type: "response.completed" });
      yield "response" in event ? { ...event, response: withOutputList(event.response) } : event;
    }
  } catch (error) {
    throw classify(error);
  }
}
