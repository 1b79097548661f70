import OpenAI, { AzureOpenAI } from "openai";
import { chatCompletions, openai } from "restage";
import { afterEach, describe, expect, test, vi } from "vitest";
import { failure, KEY, never, PROVIDERS, serve } from "./providers.js";

const baseURL = "http://127.0.0.1:9/v1";
afterEach(() => void vi.unstubAllEnvs());

describe.each([openai, chatCompletions])("the account of %o", (make) => {
  const account = (options = {}, salt = "salt") => make("gpt-5.4", options).account(salt);
  const usual = { baseURL, apiKey: KEY };

  test("is the same however the settings are written, and shows none of them", () => {
    const expected = account({ ...usual, headers: { "X-Tenant": "acme", "x-region": "eu" } });
    const headers = { "x-region": "eu", "x-tenant": "acme", "x-request-id": "7" };
    expect(account({ baseURL: `${baseURL}/`, apiKey: KEY, headers })).toEqual(expected);
    expect(account({ client: new OpenAI({ ...usual, defaultHeaders: headers }) })).toEqual(expected);
    vi.stubEnv("OPENAI_API_KEY", KEY);
    vi.stubEnv("OPENAI_BASE_URL", baseURL);
    expect(account({ headers })).toEqual(expected);
    expect(expected).toEqual({
      endpoint: expect.stringMatching(/^[\w-]{16}$/),
      key: expect.stringMatching(/^[\w-]{16}$/),
    });
  });

  test("has another key, at the same endpoint, for other credentials or another salt", () => {
    const accounts = [
      account(usual),
      account(usual, "pepper"),
      account({ baseURL, apiKey: "sk-other" }),
      account({ ...usual, baseURL: "http://me:secret@127.0.0.1:9/v1" }),
      account({ ...usual, headers: { "x-portkey-virtual-key": "acme" } }),
      account({ client: new OpenAI({ ...usual, organization: "acme" }) }),
      account({ client: new OpenAI({ ...usual, project: "acme" }) }),
    ];
    expect(new Set(accounts.map(({ key }) => key)).size).toBe(accounts.length);
    expect(new Set(accounts.map(({ endpoint }) => endpoint)).size).toBe(1);
    expect(account({ ...usual, baseURL: "http://127.0.0.1:10/v1" }).endpoint).not.toBe(accounts[0].endpoint);
  });

  test("needs no key and no valid address", () => {
    vi.stubEnv("OPENAI_BASE_URL", undefined);
    expect(account().endpoint).toBe(account({ client: new OpenAI({ apiKey: KEY }) }).endpoint);
    vi.stubEnv("OPENAI_BASE_URL", "not a URL");
    expect(account().endpoint).toHaveLength(16);
  });

  test("is simulated only at the address that restage dev names", () => {
    expect(account(usual).simulated).toBeUndefined();
    vi.stubEnv("RESTAGE_SIMULATOR_URL", baseURL);
    expect(account(usual).simulated).toBe(true);
    expect(account({ baseURL: "http://127.0.0.1:10/v1" }).simulated).toBeUndefined();
  });
});

test("a token that a client fetches does not change its account", async () => {
  const { sim } = await serve();
  const client = new AzureOpenAI({ baseURL: sim.url, apiVersion: "preview", azureADTokenProvider: async () => KEY });
  const model = openai("gpt-5.4", { client });
  const before = model.account("salt");
  await model.respond({ userMessage: "Hello" });
  expect(model.account("salt")).toEqual(before);
});

test.each(PROVIDERS.filter(({ resumable }) => resumable))("$name asks once if a response is readable", async (mode) => {
  const { sim, model } = await serve(mode);
  const { isReadable, cancel } = model.background;
  const { rawResponseId: finished } = await model.respond({ userMessage: "Hello" });
  sim.next({ streamError: { code: "server_error" } }, { holdQueued: never });
  const { responseId: failed } = await failure(model.respond({ userMessage: "Hello" }));
  const stop = new AbortController();
  await model.respond({ userMessage: "Hello", signal: stop.signal, onResumable: () => stop.abort() }).catch(() => {});
  const running = sim.ledger[2].id;

  const before = sim.requests.length;
  expect(await Promise.all([finished, running, failed, "resp_gone"].map(isReadable))).toEqual([
    true,
    true,
    false,
    false,
  ]);
  expect(sim.requests.length - before).toBe(4);
  await cancel(running);
  expect(await isReadable(running)).toBe(false);
  sim.faults = { httpError: () => ({ status: 401 }) };
  expect(await isReadable(finished)).toBe(false);
  sim.faults = { httpError: () => ({ status: 503, message: `Down for ${KEY}` }) };
  expect((await failure(isReadable(finished))).message).toMatch(/Down for \[redacted\]/);
});
