import type OpenAI from "openai";
import type { ChatCompletion, ChatCompletionChunk, ChatCompletionCreateParams } from "openai/resources";
import { builtInModel, type ModelOptions } from "../built-in-model.js";
import { classifyError, midStream, tooSlowUnstreamed } from "../classify-error.js";
import type { ModelName, TypedModel } from "../model.js";
import { type ConnectionOptions, connection, NO_RETRIES } from "../openai/connection.js";
import type { Round, RoundRequest } from "../round.js";
import { CompletionReader } from "./completion-reader.js";
import { chatBody } from "./request-body.js";

export interface ChatCompletionsOptions extends ModelOptions, ConnectionOptions {
  /** Default: none when `baseURL` is set, so that `OPENAI_API_KEY` never goes to another server unasked. */
  apiKey?: string;
  /** Streams the answer to `onTextDelta`. Default false. */
  stream?: boolean;
}

/** A model on a Chat Completions server, such as vLLM, Ollama or llama.cpp. Its responses have no id. */
export function chatCompletions(name: ModelName, options: ChatCompletionsOptions = {}): TypedModel {
  const { stream = false, concurrency } = options;
  const server = connection(options, { foreign: options.baseURL !== undefined });

  async function round(request: RoundRequest): Promise<Round> {
    const reader = new CompletionReader();
    try {
      for await (const chunk of chunks(await server.client(), request, stream)) {
        const delta = reader.read(chunk);
        if (delta && stream) request.onTextDelta?.(delta);
      }
    } catch (error) {
      throw midStream(error, { text: reader.text });
    }
    return reader.round(request.model);
  }

  return builtInModel({ name, vendor: "openai", concurrency, round, secrets: server.secrets, account: server.account });
}

async function* chunks(
  { chat }: OpenAI,
  request: RoundRequest,
  stream: boolean,
): AsyncGenerator<ChatCompletion | ChatCompletionChunk> {
  // Hosted tools and providerOptions are open-ended, so the server is what checks the body.
  const body = chatBody(request) as unknown as ChatCompletionCreateParams;
  const options = { ...NO_RETRIES, signal: request.signal };
  const sentAt = Date.now();
  try {
    if (stream)
      yield* await chat.completions.create({ stream_options: { include_usage: true }, ...body, stream }, options);
    else yield await chat.completions.create({ ...body, stream }, options);
  } catch (error) {
    const classified = classifyError(error, request.model);
    throw stream ? classified : tooSlowUnstreamed(classified, Date.now() - sentAt, "stream: true");
  }
}
