import type { IncomingMessage } from "node:http";
import { ApiError, errorDetails } from "./api-error.js";
import { cancelBatch, createBatch, getBatch, listBatches } from "./batches-api.js";
import { createChatCompletion } from "./chat-api.js";
import { createEmbeddings } from "./embeddings-api.js";
import type { Exchange } from "./exchange.js";
import { deleteFile, getFile, listFiles, readFile, uploadFile } from "./files-api.js";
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
  "file-upload": uploadFile,
  "file-list": listFiles,
  "file-get": getFile,
  "file-content": readFile,
  "file-delete": deleteFile,
  "batch-create": createBatch,
  "batch-list": listBatches,
  "batch-get": getBatch,
  "batch-cancel": cancelBatch,
};

/** Only the end of a path counts, so Azure's `/openai/…` prefixes work beside `/v1`. */
const ROUTES: [RegExp, Kind][] = [
  [/^POST .*\/responses$/, "create"],
  [/^GET .*\/responses\/([^/]+)$/, "poll"],
  [/^POST .*\/responses\/([^/]+)\/cancel$/, "cancel"],
  [/^POST .*\/chat\/completions$/, "chat"],
  [/^POST .*\/embeddings$/, "embeddings"],
  [/^POST .*\/files$/, "file-upload"],
  [/^GET .*\/files$/, "file-list"],
  [/^GET .*\/files\/([^/]+)$/, "file-get"],
  [/^GET .*\/files\/([^/]+)\/content$/, "file-content"],
  [/^DELETE .*\/files\/([^/]+)$/, "file-delete"],
  [/^POST .*\/batches$/, "batch-create"],
  [/^GET .*\/batches$/, "batch-list"],
  [/^GET .*\/batches\/([^/]+)$/, "batch-get"],
  [/^POST .*\/batches\/([^/]+)\/cancel$/, "batch-cancel"],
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
      ...(match[1] && { [/^(file|batch)-/.test(kind) ? "objectId" : "responseId"]: match[1] }),
      ...(query.has("starting_after") && { startingAfter: Number(query.get("starting_after")) }),
      status: 0,
      at: now(),
    };
  }
  return undefined;
}

function authenticate(key: string, expected: string | undefined): void {
  if (!key) throw new ApiError({ status: 401, message: "No API key was provided." });
  if (expected !== undefined && key !== expected) throw new ApiError({ status: 401, code: "invalid_api_key" });
}

export async function serve(provider: Provider, exchange: Exchange): Promise<void> {
  provider.ledger.record(exchange.record);
  try {
    authenticate(exchange.apiKey, provider.options.apiKey);
    const refusal = provider.faults.httpError?.(exchange.record);
    if (refusal) throw new ApiError(refusal);
    await HANDLERS[exchange.record.kind](provider, exchange);
  } catch (error) {
    exchange.fail(errorDetails(error));
  }
}
