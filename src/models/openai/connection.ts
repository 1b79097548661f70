import type OpenAI from "openai";
import { rememberBody } from "../fault.js";
import type { ModelAccount } from "../model.js";
import { ModelError } from "../model-error.js";
import { headerSecrets, type Secrets, urlSecrets } from "../secrets.js";
import { type AccountSettings, accountOf } from "./account.js";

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
  account(salt: string): ModelAccount;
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
    return {
      // `OpenAIClient` lists only enough of the SDK's client to catch a wrong argument at compile time.
      client: async () => keepingErrorBodies(client) as OpenAI,
      secrets: () => [["apiKey", internalsOf(client).apiKey], ...urlSecrets(client.baseURL), ...clientHeaders(client)],
      account: (salt) => accountOf(clientAccount(client), salt),
    };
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
      built = { apiKey, baseURL, client: keepingErrorBodies(client) };
      return client;
    },
    secrets() {
      const { apiKey, baseURL } = settings();
      return [["apiKey", apiKey], ...urlSecrets(baseURL), ...environmentHeaders(), ...headerSecrets(headers)];
    },
    account(salt) {
      const environment: NodeJS.ProcessEnv = foreign ? {} : process.env;
      const { OPENAI_ORG_ID: organization, OPENAI_PROJECT_ID: project } = environment;
      const sent = [...(foreign ? [] : environmentHeaders()), ...headerSecrets(headers)];
      return accountOf({ ...settings(), organization, project, headers: sent }, salt);
    },
  };
}

/** The headers that the SDK adds from `OPENAI_CUSTOM_HEADERS`. */
function environmentHeaders(): [string, string][] {
  const lines = (process.env.OPENAI_CUSTOM_HEADERS ?? "").matchAll(/^([^:\n]+):(.*)$/gm);
  return [...lines].map(([, name = "", value = ""]) => [name.trim(), value]);
}

interface ClientInternals {
  apiKey?: unknown;
  organization?: unknown;
  project?: unknown;
  makeStatusError?(status: number, body: unknown, ...rest: unknown[]): object;
  _options?: { apiKey?: unknown; defaultHeaders?: object };
}

/** The SDK has no public way to read a client's headers, or to tell a fixed key from a token that it has fetched. */
function internalsOf(client: OpenAIClient): ClientInternals {
  return client as ClientInternals;
}

const keeping = new WeakSet<OpenAIClient>();

/**
 * The SDK drops an error's body unless it has OpenAI's shape, and only this method of a client sees it. The errors that
 * the client throws stay as they were, so its other users notice nothing.
 */
function keepingErrorBodies<Client extends OpenAIClient>(client: Client): Client {
  const internals = internalsOf(client);
  const { makeStatusError } = internals;
  if (!makeStatusError || keeping.has(client)) return client;
  keeping.add(client);
  Reflect.set(internals, "makeStatusError", (status: number, body: unknown, ...rest: unknown[]) => {
    const error = makeStatusError.call(client, status, body, ...rest);
    rememberBody(error, body);
    return error;
  });
  return client;
}

function clientHeaders(client: OpenAIClient): Secrets {
  const given = internalsOf(client)._options?.defaultHeaders ?? {};
  return headerSecrets("values" in given && given.values instanceof Headers ? given.values : given);
}

function clientAccount(client: OpenAIClient): AccountSettings {
  const { apiKey, organization, project, _options } = internalsOf(client);
  // A token that a function provides differs between workers and over time, while the account stays the same.
  const fixedKey = typeof _options?.apiKey === "function" ? undefined : apiKey;
  return { baseURL: client.baseURL, apiKey: fixedKey, organization, project, headers: clientHeaders(client) };
}
