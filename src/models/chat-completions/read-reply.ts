import { types } from "node:util";
import { createParser } from "eventsource-parser";
import type { APIPromise, OpenAI } from "openai";
import { parseJson } from "../answer.js";

export const END_OF_STREAM = Symbol("[DONE]");

type Read = (value: unknown) => void;

/**
 * Passes on each JSON value of a reply. The SDK's own reader drops the counts beside an error, hides the end of a
 * stream, and takes a whole reply to a request for a stream for an empty stream.
 */
export async function readBody(reply: Response, read: Read, signal?: AbortSignal): Promise<void> {
  let hasEnded = false;
  const parser = createParser({
    onEvent({ event, data }) {
      signal?.throwIfAborted();
      if (hasEnded) return;
      hasEnded = data.startsWith("[DONE]");
      if (hasEnded) read(END_OF_STREAM);
      else if (event === "error") read({ error: parseJson(data) ?? data });
      else if (data && event !== "ping") read(parseJson(data) ?? { error: "A chunk of the stream is not JSON." });
    },
    onError({ field, value }) {
      // Older builds of llama.cpp report an error in a field of that name.
      if (field === "error") read({ error: value });
    },
  });
  // Servers mislabel both kinds of reply, so the first character tells them apart.
  let isStream: boolean | undefined;
  let held = "";
  for await (const text of reply.body?.pipeThrough(new TextDecoderStream(), { signal }) ?? []) {
    held += text;
    if (isStream === undefined && held.trim()) isStream = !/^\s*[[{]/.test(held);
    if (!isStream) continue;
    parser.feed(held);
    // A server or a proxy may keep the connection open after that.
    if (hasEnded) return;
    held = "";
  }
  // The last event may lack its empty line. One that was cut is not JSON.
  if (isStream) parser.feed("\n\n");
  else read(parseJson(held));
}

/** Tracing libraries wrap a client in a proxy, replace its method, or subclass it. */
export function isWrapped(client: OpenAI): boolean {
  const { completions } = client.chat;
  const isSdks = completions.constructor?.name === "Completions" && !Object.hasOwn(completions, "create");
  return !isSdks || [client, client.chat, completions].some(types.isProxy);
}

/** A tracing library sees a reply only if it is read through the SDK. */
export async function readThroughSdk(call: APIPromise<unknown>, read: Read): Promise<void> {
  const result = await call;
  if (!isStream(result)) return read(typeof result === "string" ? parseJson(result) : result);
  // A wrapper may return a plain promise.
  const reply = await call.asResponse?.();
  const isWhole = reply?.headers.get("content-type")?.includes("application/json") && reply.body?.locked === false;
  if (isWhole) return readBody(reply, read);
  for await (const chunk of result) read(chunk);
}

function isStream(result: unknown): result is AsyncIterable<unknown> {
  return Symbol.asyncIterator in Object(result);
}
