import { command, openai } from "restage";
import { openaiEmbeddings } from "restage/chat";
import { expect, test } from "vitest";
import { failure, KEY, listen, serve } from "./providers.js";

const ask = { userMessage: "Hello" };
const GENERATED = "9f8e7d6c5b4a39281706f5e4";

async function answerRepeating(value, headers, tools = []) {
  const { sim, model } = await serve({ make: (baseURL) => openai("gpt-5.4", { baseURL, apiKey: KEY, headers }) });
  const { callbacks, deltas } = listen();
  sim.next({ text: value });
  const { output } = await model.respond({ ...ask, ...callbacks, tools });
  expect(deltas.join("")).toBe(output);
  return output;
}

test.each([
  ["x-portkey-provider", "azure-openai"],
  ["x-portkey-trace-id", GENERATED],
  ["Idempotency-Key", GENERATED],
  ["cf-aig-cache-key", "refund-policy"],
  ["x-partition-key", "customer_account_id"],
  ["x-max-tokens", "one hundred thousand"],
  ["x-tokenizer", "sentencepiece"],
  ["x-author", "Ada Lovelace"],
  ["x-auth-method", "client_credentials"],
  ["x-api-key-id", GENERATED],
  ["x-api-key", "sk-no-key-required"],
])("an answer keeps the value of %s: %s", async (name, value) => {
  expect(await answerRepeating(value, { [name]: value })).toBe(value);
});

test.each([
  "x-portkey-api-key",
  "x-portkey-virtual-key",
  "x-portkey-aws-secret-access-key",
  "Helicone-Auth",
  "cf-aig-authorization",
  "Ocp-Apim-Subscription-Key",
  "CF-Access-Client-Secret",
  "x-amz-security-token",
  "x-api-key-v2",
  "apikey",
  "x-accesstoken",
  "x-cache-api-key",
  "cookie",
])("an answer loses the value of %s", async (name) => {
  expect(await answerRepeating(GENERATED, { [name]: GENERATED })).toBe("9f8e[redacted]");
});

test("an answer loses a short password, a key inside a header's JSON, and a hosted tool's secret", async () => {
  const config = JSON.stringify({ targets: [{ provider: "azure-openai", api_key: GENERATED }] });
  const headers = { "x-password": "hunter2go", "x-portkey-config": config };
  const shell = { type: "shell", domain_secrets: [{ name: "WAREHOUSE_LOGIN", value: "correct-horse-battery" }] };
  const said = `hunter2go azure-openai ${GENERATED} WAREHOUSE_LOGIN correct-horse-battery`;
  expect(await answerRepeating(said, headers, [shell])).toBe(
    "hunt[redacted] azure-openai 9f8e[redacted] WAREHOUSE_LOGIN corr[redacted]",
  );
});

test("a program's answer loses a generated key, whatever its variable is called", async () => {
  const model = command([process.execPath, "-p", "process.env.STRIPE_KEY"], { env: { STRIPE_KEY: GENERATED } });
  expect((await model.respond(ask)).output).toBe("9f8e[redacted]\n");
});

test("an error holds no password of a URL that the provider quotes", async () => {
  const { sim, model } = await serve();
  sim.next({ httpError: { status: 400, message: "Cannot fetch https://svc:hunter2@127.0.0.1/a.png" } });
  expect((await failure(model.respond(ask))).message).toContain("https://[redacted]@127.0.0.1/a.png");
});

test.each(["", "x"])("a long error is not cut inside a character (after %j)", async (padding) => {
  const { sim, model } = await serve();
  sim.next({ httpError: { status: 400, message: padding + "😡".repeat(2000) } });
  const program = `console.error("😡".repeat(15000) + "${padding}"); process.exitCode = 1`;
  for (const failing of [model, command([process.execPath, "-e", program])]) {
    expect((await failure(failing.respond(ask))).message.isWellFormed()).toBe(true);
  }
});

test("text to embed is sent well formed", async () => {
  const { sim } = await serve();
  await openaiEmbeddings(undefined, { baseURL: sim.url, apiKey: KEY }).embed(["parcel 😡".slice(0, -1)]);
  expect(sim.requests[0].body.input).toEqual(["parcel \ufffd"]);
});
