import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createAnthropic } from "@ai-sdk/anthropic";
import { aiSdk, chatCompletions, openai } from "restage";

/** A body's JSON values: the events of a stream, or the one object. */
export function valuesOf({ contentType, body }) {
  if (!contentType.includes("event-stream")) return [JSON.parse(body)];
  return [...body.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json));
}

/** What decides the kind of answer that a request gets. A cursor does not: a resume reads from the start. */
function kindOf(method, path) {
  const { pathname, searchParams } = new URL(path, "http://127.0.0.1");
  return `${method} ${pathname}${searchParams.get("stream") === "true" ? " as a stream" : ""}`;
}

/** Serves the exchanges in order to one case, which has to ask for every one of them and for nothing else. */
export async function replay(exchanges, run) {
  const waiting = [...exchanges];
  const sent = [];
  const unexpected = [];
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    sent.push(body ? JSON.parse(body) : undefined);
    const kind = kindOf(request.method, request.url);
    const next = waiting[0];
    if (!next || kind !== kindOf(next.request.method, next.request.path)) {
      unexpected.push(kind);
      response.writeHead(400).end("This request is not the next in the recording.");
      return;
    }
    waiting.shift();
    response.writeHead(next.response.status, { "content-type": next.response.contentType }).end(next.response.body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const settings = { baseURL: `http://127.0.0.1:${server.address().port}/v1`, apiKey: "recorded-traffic" };
  try {
    await run({
      sent,
      recorded: exchanges.map(({ response }) => valuesOf(response)),
      paths: exchanges.map(({ request }) => request.path),
      openai: (mode, name = "gpt-5.6", options = {}) => openai(name, { ...settings, mode, ...options }),
      chat: (name = "gpt-4o-mini", stream = true) => chatCompletions(name, { ...settings, stream }),
      anthropic: () => aiSdk(createAnthropic(settings)("claude-sonnet-4-6")),
    });
    assert.deepEqual({ unexpected, unused: waiting.length }, { unexpected: [], unused: 0 });
  } finally {
    server.close().closeAllConnections();
  }
}
