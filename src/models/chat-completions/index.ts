import type OpenAI from "openai";
import type { ChatCompletionCreateParams } from "openai/resources";
import { builtInModel, type ModelOptions } from "../built-in-model.js";
import { classifyError, tooSlowUnstreamed, withAdvice } from "../classify-error.js";
import { type KeyedOptions, withKey } from "../key-function.js";
import type { ModelName, TypedModel } from "../model.js";
import { amendError, type ModelError } from "../model-error.js";
import { type Connection, connection, NO_RETRIES } from "../openai/connection.js";
import { originOf } from "../openai/round-state.js";
import { reportRateLimits } from "../rate-limit-headers.js";
import type { Round, RoundRequest } from "../round.js";
import { CompletionReader } from "./completion-reader.js";
import { isWrapped, readBody, readThroughSdk } from "./read-reply.js";
import { chatBody, type Dialect } from "./request-body.js";

export interface ChatCompletionsOptions extends ModelOptions, KeyedOptions, Dialect {
  /** Default: none when `baseURL` is set, so that `OPENAI_API_KEY` never goes to another server unasked. */
  apiKey?: KeyedOptions["apiKey"];
  /** Streams the answer to `onTextDelta`. Default false. */
  stream?: boolean;
}

const CHOICES = {
  structuredOutput: ["json_schema", "json_object", "prompt"],
  maxTokensField: ["max_tokens", "max_completion_tokens"],
};

/** A model on a Chat Completions server, such as vLLM, Ollama or llama.cpp. Its responses have no id. */
export function chatCompletions(name: ModelName, options: ChatCompletionsOptions = {}): TypedModel {
  const foreign = options.baseURL !== undefined;
  return withKey(options, (settings) => modelOn(connection(settings, { foreign }), name, options));
}

function modelOn(server: Connection, name: ModelName, options: ChatCompletionsOptions): TypedModel {
  const { stream = false, concurrency } = options;
  for (const setting of ["structuredOutput", "maxTokensField"] as const) {
    const value = options[setting];
    if (value !== undefined && !CHOICES[setting].includes(value)) {
      throw new TypeError(`Model "${name}": ${setting} must be "${CHOICES[setting].join('" or "')}", not "${value}".`);
    }
  }

  async function round(request: RoundRequest): Promise<Round> {
    const client = await server.client();
    const reader = new CompletionReader(request.model, stream ? request : undefined);
    try {
      await send(client, request, options, reader);
      return reader.round(originOf(client.baseURL, request.model), request);
    } catch (error) {
      throw reader.amend(error);
    }
  }

  return builtInModel({ name, vendor: "openai", concurrency, round, secrets: server.secrets, account: server.account });
}

async function send(
  client: OpenAI,
  request: RoundRequest,
  options: ChatCompletionsOptions,
  reader: CompletionReader,
): Promise<void> {
  const { stream = false } = options;
  const { signal } = request;
  const usage = stream && { stream_options: { include_usage: true } };
  const body = { ...usage, ...chatBody(request, client.baseURL, options), stream };
  let isInReader = false;
  const read = (value: unknown): void => {
    isInReader = true;
    reader.read(value);
    isInReader = false;
  };
  const sentAt = Date.now();
  try {
    // Hosted tools and providerOptions are open-ended, so the server is what checks the body.
    const call = client.chat.completions.create(body as ChatCompletionCreateParams, { ...NO_RETRIES, signal });
    const reply = options.client && isWrapped(client) ? undefined : await call.asResponse?.();
    reportRateLimits(reply?.headers, request.onRateLimits);
    // Instrumentation of the SDK as a whole may have read the body already.
    await (reply && !reply.bodyUsed ? readBody(reply, read, signal) : readThroughSdk(call, read));
  } catch (error) {
    // The reader classifies its own errors, and what the caller's listeners throw is the caller's.
    if (isInReader) throw error;
    const classified = withSettingToChange(classifyError(error, request.model), body);
    throw stream ? classified : tooSlowUnstreamed(classified, Date.now() - sentAt, "stream: true");
  }
}

function withSettingToChange(error: ModelError, body: Record<string, unknown>): ModelError {
  if (error.code !== "invalid_request") return error;
  const advise = (advice: string) => amendError(error, { message: withAdvice(error.message, advice) });
  if (error.message.includes("max_completion_tokens") && !/large|less than|at most/.test(error.message)) {
    const other = body.max_tokens ? "max_completion_tokens" : "max_tokens";
    return advise(`Give chatCompletions maxTokensField: "${other}".`);
  }
  if (body.response_format && /response.format|json_schema/i.test(error.message)) {
    const simpler = Object(body.response_format).type === "json_schema" ? "json_object" : "prompt";
    return advise(`If the server lacks this format, give chatCompletions structuredOutput: "${simpler}".`);
  }
  return error;
}
