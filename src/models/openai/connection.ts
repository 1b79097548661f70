import type OpenAI from "openai";
import { ModelError } from "../model-error.js";
import { headerSecrets, type Secrets, urlSecrets } from "../secrets.js";

/** An `OpenAI` or `AzureOpenAI` client, described by its shape so that one from any copy or version of the SDK fits. */
export interface OpenAIClient {
  readonly baseURL: string;
  readonly responses: object;
  readonly chat: object;
}

export interface ConnectionOptions {
  /** Default: `OPENAI_API_KEY`, read when the model is used. */
  apiKey?: string;
  /** Default: `OPENAI_BASE_URL`, or else OpenAI's. */
  baseURL?: string;
  /** Sent with every request. */
  headers?: Record<string, string>;
  /** A client of your own, in place of the three settings above. Its own retries are not used. */
  client?: OpenAIClient;
}

export interface Connection {
  /** Loads the SDK at first use, since web servers and the CLI import pipelines without calling a model. */
  client(): Promise<OpenAI>;
  secrets(): Secrets;
}

/** Given with every request, so that it holds for a user's client too: a hidden second POST is a second bill. */
export const NO_RETRIES = { maxRetries: 0 } as const;

/** With `foreign`, the server is not OpenAI's: it is sent none of the `OPENAI_*` settings, and may need no key. */
export function connection(options: ConnectionOptions, { foreign = false } = {}): Connection {
  const { client, headers } = options;
  if (client) {
    if (options.apiKey || options.baseURL || headers) {
      throw new TypeError("Give a model either a client, or apiKey, baseURL and headers.");
    }
    // The shape above is only what tells a client from a mistake.
    return { client: async () => client as OpenAI, secrets: () => clientSecrets(client) };
  }
  if (options.baseURL !== undefined && !/^https?:\/\/./.test(options.baseURL)) {
    throw new TypeError("baseURL must begin with http:// or https://, as in http://localhost:8000/v1.");
  }

  const settings = () => ({
    apiKey: options.apiKey || (foreign ? undefined : process.env.OPENAI_API_KEY?.trim()),
    baseURL: options.baseURL ?? process.env.OPENAI_BASE_URL?.trim(),
  });
  let built: { apiKey?: string; baseURL?: string; client: OpenAI } | undefined;
  return {
    async client() {
      const { apiKey, baseURL } = settings();
      if (built && built.apiKey === apiKey && built.baseURL === baseURL) return built.client;
      if (!apiKey && !foreign) {
        const message = "There is no OpenAI API key. Set OPENAI_API_KEY where the worker runs, or pass apiKey.";
        throw new ModelError("authentication", message, { billed: false });
      }
      const { default: Client } = await import("openai");
      const withheld = Object.fromEntries(environmentHeaders().map(([name]) => [name, null]));
      const client = new Client({
        // The SDK insists on a key, even for a server that takes none.
        apiKey: apiKey ?? "none",
        baseURL,
        defaultHeaders: { ...(foreign && withheld), ...headers },
        ...(foreign && { organization: null, project: null, adminAPIKey: null }),
        // The SDK would print a malformed event as it came, secrets and all.
        logLevel: process.env.OPENAI_LOG ? undefined : "off",
      });
      built = { apiKey, baseURL, client };
      return client;
    },
    secrets() {
      const { apiKey, baseURL } = settings();
      return [["apiKey", apiKey], ...urlSecrets(baseURL), ...environmentHeaders(), ...headerSecrets(headers)];
    },
  };
}

/** The headers that the SDK adds from `OPENAI_CUSTOM_HEADERS`. */
function environmentHeaders(): [string, string][] {
  const lines = (process.env.OPENAI_CUSTOM_HEADERS ?? "").matchAll(/^([^:\n]+):(.*)$/gm);
  return [...lines].map(([, name = "", value = ""]) => [name.trim(), value]);
}

function clientSecrets(client: OpenAIClient): Secrets {
  // The SDK has no public way to read a client's headers.
  const { apiKey, _options } = client as { apiKey?: unknown; _options?: { defaultHeaders?: object } };
  const given = _options?.defaultHeaders ?? {};
  const headers = "values" in given && given.values instanceof Headers ? given.values : given;
  return [["apiKey", apiKey], ...urlSecrets(client.baseURL), ...headerSecrets(headers)];
}
