import { builtInModel, type ModelOptions } from "../built-in-model.js";
import { classifyError, midStream } from "../classify-error.js";
import type { TypedModel } from "../model.js";
import { reportRateLimits } from "../rate-limit-headers.js";
import { type Round, type RoundRequest, withoutUnopenedThinking } from "../round.js";
import { headerSecrets, type Secrets } from "../secrets.js";
import { callOptions } from "./call-options.js";
import { type AiSdkLanguageModel, originOf, type StreamPart } from "./language-model.js";
import { PartReader } from "./part-reader.js";

/** Any language model of the Vercel AI SDK, as in `aiSdk(anthropic("claude-sonnet-4-6"))`. */
export function aiSdk(model: AiSdkLanguageModel, { concurrency }: ModelOptions = {}): TypedModel {
  if (!["v2", "v3", "v4"].includes(model?.specificationVersion) || typeof model.doStream !== "function") {
    throw new TypeError('aiSdk() takes a language model of specification v2, v3 or v4, such as anthropic("…").');
  }

  async function round(request: RoundRequest): Promise<Round> {
    const reader = new PartReader(request, model.modelId);
    try {
      for await (const part of parts(model, request)) reader.read(part);
    } catch (error) {
      throw midStream(error, { text: reader.text }, reader.started);
    }
    return withoutUnopenedThinking(reader.round(originOf(model)), request);
  }

  // The SDK names a provider with its API, as in "anthropic.messages".
  const vendor = model.provider.replace(/\..*/, "");
  return builtInModel({ name: model.modelId, vendor, concurrency, round, secrets: () => secretsOf(model) });
}

async function* parts(model: AiSdkLanguageModel, request: RoundRequest): AsyncGenerator<StreamPart> {
  try {
    // The public type leaves both sides open, so that a model of any of the three versions fits it.
    const { stream, response } = await model.doStream(callOptions(request, model) as never);
    reportRateLimits(new Map(Object.entries(response?.headers ?? {})), request.onRateLimits);
    for await (const part of stream as AsyncIterable<StreamPart>) {
      if (part.type === "error") throw part.error;
      yield part;
    }
  } catch (error) {
    throw classifyError(error, model.modelId);
  }
}

/** The specification does not show a model's key, but the SDK's providers all keep their headers in `config`. */
async function secretsOf(model: AiSdkLanguageModel): Promise<Secrets> {
  const { headers } = (model as { config?: { headers?: unknown } }).config ?? {};
  try {
    return headerSecrets(await (typeof headers === "function" ? headers() : headers));
  } catch {
    // There is no key to hide, and the request will fail with the provider's own words for that.
    return [];
  }
}
