import { sseResponse } from "restage/client";
import { expect } from "vitest";
import { ofKind } from "../support/watch.js";

export const page = (n) => ({ url: `https://example.com/${n}`, title: `Page ${n}` });
export const thoughts = (events) => ofKind(events, "stage:llm-reasoning-delta").map(({ delta }) => delta);
export const sources = (events) => ofKind(events, "stage:llm-citation").map(({ citation }) => citation);

export async function frames(run, options = {}) {
  const text = await (await sseResponse(run, options)).text();
  return [...text.matchAll(/^id: (.*)\ndata: (.*)$/gm)].map(([, id, data]) => ({ id, event: JSON.parse(data) }));
}

/** What a browser is sent of a closed run. A reconnect after any event of a model's must bring exactly the rest. */
export async function sent(run, options = {}) {
  const all = await frames(run, options);
  for (const [index, { id, event }] of all.entries()) {
    if (!event.kind.startsWith("stage:llm")) continue;
    expect(await frames(run, { ...options, lastEventId: id })).toEqual(all.slice(index + 1));
  }
  return all.map(({ event }) => event);
}
