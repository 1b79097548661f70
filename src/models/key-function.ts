// A model whose key depends on the run. For each use it fetches the key, and makes the ordinary model that has it.
import { scopedAbort, untilAborted } from "../abort.js";
import { StageError } from "../protocol/stage-error.js";
import { NO_TAGS, type TagsContext } from "../protocol/tags.js";
import { messageOf } from "../protocol/text.js";
import type { BackgroundResponses, CallContext, LlmRequest, PlainRequest, TypedModel } from "./model.js";
import { ModelError } from "./model-error.js";
import type { ConnectionOptions } from "./openai/connection.js";
import { unreadable } from "./openai/follow.js";

/** Gives the key for a run. It is asked at each use and its answer is not kept, so cache a slow vault yourself. */
export type KeyFunction = (
  context: TagsContext & { signal: AbortSignal },
) => string | null | undefined | PromiseLike<string | null | undefined>;

export interface KeyedOptions extends Omit<ConnectionOptions, "apiKey"> {
  /** The key, or a function that gives it for a run's tags. Default: `OPENAI_API_KEY`, read when the model is used. */
  apiKey?: string | KeyFunction;
}

/** It is below the time that the activity which cancels a response has for one try. */
const KEY_TIMEOUT_MS = 10_000;

/** Makes the model that `options` describe. `make` is only ever given a fixed key, or none. */
export function withKey(options: KeyedOptions, make: (connection: ConnectionOptions) => TypedModel): TypedModel {
  const { apiKey, baseURL, client } = options;
  if (typeof apiKey !== "function") {
    if (apiKey && typeof apiKey !== "string") {
      throw new TypeError("apiKey must be text or a function. For a key that is fetched, give the function itself.");
    }
    return make({ apiKey, baseURL, client, headers: options.headers });
  }
  // The worker's own `OPENAI_ORG_ID` and `OPENAI_PROJECT_ID` do not go with a tenant's key. The SDK leaves out a header
  // that is null, which users have no need to write, so `headers` is not typed for it.
  const withheld: object = { "OpenAI-Organization": null, "OpenAI-Project": null };
  const headers = { ...withheld, ...options.headers };
  const modelWith = (key: string): TypedModel => make({ apiKey: key, baseURL, client, headers });
  // This one sends nothing. A run knows its account by the function and not by the key, which may be rotated.
  const standIn = modelWith(`function ${apiKey}`);
  const modelFor = async (context: CallContext = {}): Promise<TypedModel> =>
    modelWith(await fetchKey(standIn.name, apiKey, context));

  return {
    ...standIn,
    background: standIn.background && backgroundThrough(modelFor),
    currentAccount: async (salt, context) => (await modelFor(context)).account?.(salt),
    async respond<T>(request: LlmRequest<T> | PlainRequest) {
      const { resumeResponseId } = request;
      const model = await modelFor(request).catch((error: unknown) => {
        throw resumeResponseId && ModelError.is(error) ? unreadable(error, resumeResponseId) : error;
      });
      // Both overloads are one function, which takes either kind of request.
      return model.respond(request as LlmRequest<T>);
    },
  };
}

function backgroundThrough(modelFor: (context?: CallContext) => Promise<TypedModel>): BackgroundResponses {
  return {
    cancel: async (id, context) => (await modelFor(context)).background?.cancel(id),
    isReadable: async (id, context) => (await (await modelFor(context)).background?.isReadable?.(id)) ?? true,
    watch: async (id, options) => (await modelFor(options)).background?.watch?.(id, options),
  };
}

async function fetchKey(model: string, apiKey: KeyFunction, { tags = NO_TAGS, signal }: CallContext): Promise<string> {
  const failure = (code: "authentication" | "key_unavailable", what: string, cause?: unknown): ModelError =>
    new ModelError(code, `The apiKey function of model "${model}" ${what}`, { billed: false, cause });
  using limit = scopedAbort(signal, { abortsOnDispose: false });
  const timer = setTimeout(() => limit.abort(), KEY_TIMEOUT_MS);
  let given: unknown;
  try {
    given = await untilAborted(limit.signal, (limited) => apiKey({ tags, signal: limited }));
  } catch (error) {
    signal?.throwIfAborted();
    if (limit.signal.aborted) throw failure("key_unavailable", `gave no key within ${KEY_TIMEOUT_MS / 1000} s.`);
    if (StageError.is(error)) {
      throw failure(error.retryable ? "key_unavailable" : "authentication", `failed: ${messageOf(error)}`, error);
    }
    // A vault's error may quote a key, or the vault's own token.
    throw failure("key_unavailable", "threw. Its error may hold a secret: only a StageError's text is shown.", error);
  } finally {
    clearTimeout(timer);
  }
  const key = typeof given === "string" ? given.trim() : "";
  if (!key) throw failure("authentication", `gave no key for the tags ${JSON.stringify(tags)}. It must return text.`);
  if (!/^[ -~]+$/.test(key)) throw failure("authentication", "gave a key with characters that no header can carry.");
  return key;
}
