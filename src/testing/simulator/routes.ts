import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { ApiError } from "./api-error.js";
import { createChatCompletion } from "./chat-api.js";
import { createEmbeddings } from "./embeddings-api.js";
import type { Exchange } from "./exchange.js";
import { now, type RequestRecord } from "./ledger.js";
import type { Provider } from "./provider.js";
import { cancelResponse, createResponse, pollResponse, resumeStream } from "./responses-api.js";

type Kind = RequestRecord["kind"];

const HANDLERS: Record<Kind, (provider: Provider, exchange: Exchange) => void | Promise<void>> = {
  create: createResponse,
  poll: pollResponse,
  stream: resumeStream,
  cancel: cancelResponse,
  chat: createChatCompletion,
  embeddings: createEmbeddings,
};

/** Only the end of a path counts, so Azure's `/openai/…` prefixes work beside `/v1`. */
const ROUTES: [RegExp, Kind][] = [
  [/^POST .*\/responses$/, "create"],
  [/^GET .*\/responses\/([^/]+)$/, "poll"],
  [/^POST .*\/responses\/([^/]+)\/cancel$/, "cancel"],
  [/^POST .*\/chat\/completions$/, "chat"],
  [/^POST .*\/embeddings$/, "embeddings"],
];

/** `undefined` if the simulator has no such endpoint. */
export function identify({ method, url = "" }: IncomingMessage): RequestRecord | undefined {
  const [path, search] = url.split("?");
  const query = new URLSearchParams(search);
  for (const [pattern, kind] of ROUTES) {
    const match = pattern.exec(`${method} ${path}`);
    if (!match) continue;
    return {
      kind: kind === "poll" && query.get("stream") === "true" ? "stream" : kind,
      ...(match[1] && { responseId: match[1] }),
      ...(query.has("starting_after") && { startingAfter: Number(query.get("starting_after")) }),
      status: 0,
      at: now(),
    };
  }
  return undefined;
}

function authenticate(headers: IncomingHttpHeaders, expected: string | undefined): void {
  const key = headers["api-key"] ?? /^Bearer (.+)$/i.exec(headers.authorization ?? "")?.[1];
  if (!key) throw new ApiError({ status: 401, message: "No API key was provided." });
  if (expected !== undefined && key !== expected) throw new ApiError({ status: 401, code: "invalid_api_key" });
}

export async function serve(provider: Provider, exchange: Exchange): Promise<void> {
  provider.ledger.record(exchange.record);
  try {
    authenticate(exchange.headers, provider.options.apiKey);
    const refusal = provider.faults.httpError?.(exchange.record);
    if (refusal) throw new ApiError(refusal);
    await HANDLERS[exchange.record.kind](provider, exchange);
  } catch (error) {
    // A reply function that throws is a mistake in a test. A 500 would be retried, and hide it.
    const mistake = { status: 400, code: "simulator_error", message: `The simulator could not answer: ${error}` };
    exchange.fail(error instanceof ApiError ? error.details : mistake);
  }
}
