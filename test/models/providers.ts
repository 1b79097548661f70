import { createAnthropic } from "@ai-sdk/anthropic";
import { aiSdk, chatCompletions, command, ModelError, openai } from "restage";
import { startSimulator } from "restage/testing";
import { expect, onTestFinished } from "vitest";
import { startAnthropic } from "./anthropic-server.js";

export const KEY = "sk-marker-0123456789abcdef";
export const never = new Promise(() => {});

/** A program that asks the simulator, so that a command can be scripted and counted like any other model. */
const RELAY = `
  const content = require("node:fs").readFileSync(0, "utf8");
  fetch(process.argv[1] + "/chat/completions", {
    method: "POST",
    headers: { authorization: "Bearer " + process.env.RELAY_API_KEY, "content-type": "application/json" },
    body: JSON.stringify({ model: "local", messages: [{ role: "user", content }] }),
  }).then((reply) => reply.json()).then(({ choices }) => process.stdout.write(choices[0].message.content));`;

const responses = (mode, traits) => ({
  name: `openai ${mode}`,
  make: (baseURL) => openai("gpt-5.4", { mode, baseURL, apiKey: KEY }),
  ids: true,
  ...traits,
});
const chat = (stream) => ({
  name: stream ? "chatCompletions stream" : "chatCompletions",
  make: (baseURL) => chatCompletions("qwen3", { baseURL, apiKey: KEY, stream }),
  streams: stream,
});

export const ANTHROPIC = {
  name: "aiSdk anthropic",
  start: startAnthropic,
  make: (baseURL) => aiSdk(createAnthropic({ baseURL, apiKey: KEY })("claude-sonnet-4-6")),
  streams: true,
};

export const PROVIDERS = [
  responses("background-stream", { streams: true, earlyId: true, resumable: true }),
  responses("stream", { streams: true, earlyId: true }),
  responses("poll", { resumable: true }),
  responses("sync"),
  chat(false),
  chat(true),
  ANTHROPIC,
  {
    name: "command",
    make: (url) => command([process.execPath, "-e", RELAY, url], { env: { RELAY_API_KEY: KEY } }),
    streams: true,
    textOnly: true,
  },
];

/** A provider's model and its server, for the length of one test. */
export async function serve({ start = startSimulator, make } = PROVIDERS[0], options = {}) {
  const sim = await start(options);
  onTestFinished(() => sim.close());
  return { sim, model: make(sim.url) };
}

/** Callbacks for a request, with what each was called with. */
export function listen() {
  const heard = { deltas: [], created: [], resumable: [] };
  const callbacks = {
    onTextDelta: (delta) => heard.deltas.push(delta),
    onResponseCreated: (id) => heard.created.push(id),
    onResumable: (id) => heard.resumable.push(id),
  };
  return { ...heard, callbacks };
}

export async function failure(call) {
  const error = await call.then(
    (response) => response,
    (error) => error,
  );
  expect(error).toBeInstanceOf(ModelError);
  return error;
}

export function gate() {
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
