import { once } from "node:events";
import { execa } from "execa";
import { input, llmStage, openai, pipeline } from "restage";
import { sseResponse } from "restage/client";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { freePort } from "../../src/testing/free-port.js";
import { openPage } from "../support/browser.js";
import { test } from "../support/rig.js";
import { latch, numbered } from "../support/watch.js";

const frames = (text) =>
  [...text.matchAll(/^id: (.*)\ndata: (.*)$/gm)].map(([, id, data]) => ({ id, event: JSON.parse(data) }));

test("server-sent events carry status and text, never prompts, and resume from Last-Event-ID", async ({ rig }) => {
  rig.sim.next({ httpError: { status: 500, message: "PRIVATE" } }, { chunks: ["one\n\ndata: x", "two"] });
  const ask = llmStage("ask", {
    model: openai("m"),
    system: "PRIVATE",
    prompt: "PRIVATE",
    retry: { initialInterval: 1 },
  });
  await rig.serve([pipeline("p", { version: "1", input: input(z.null()), output: ask })]);
  const run = await rig.client.start("p", null);
  const from = (lastEventId) =>
    sseResponse(run, { request: new Request("http://x/", { headers: { "last-event-id": lastEventId } }) });

  const response = await sseResponse(run);
  const text = await response.text();
  expect(response.headers.get("content-type")).toBe("text/event-stream");
  expect(text).not.toMatch(/PRIVATE|resp_/);
  const all = frames(text);
  expect(all.map(({ event }) => event.delta ?? event.kind)).toEqual([
    ...["pipeline:start", "stage:start", "stage:retry", "one\n\ndata: x", "two", "stage:end", "pipeline:end"],
  ]);
  expect(frames(await (await from(all[3].id)).text())).toEqual(all.slice(4));
  expect((await from(all.at(-1).id)).status).toBe(204);
  expect((await from("nonsense")).status).toBe(400);
  expect((await sseResponse(rig.client.get("nothing"))).status).toBe(404);
});

test("the example page shows the whole text through a reload, a server restart and a killed worker", async ({
  rig,
}) => {
  const [chunks, rest] = [[...numbered(39), "<img src=x>"], latch()];
  rig.sim.next({ chunks, chunkDelayMs: 10, hold: { afterChunks: 20, until: rest } });
  const file = new URL("../../examples/browser/pipeline.ts", import.meta.url);
  const port = await freePort();
  async function startServer() {
    // With no key the server has only history to read, which is the lane that a dead worker interrupts.
    const env = { ...rig.env, OPENAI_API_KEY: undefined, PORT: `${port}` };
    const server = execa("node", ["--import", "tsx", "examples/browser/server.ts"], { env, reject: false });
    onTestFinished(() => void server.kill("SIGKILL"));
    await once(server.stdout, "data");
    return { stop: () => server.kill("SIGKILL") && server };
  }
  const [worker, server, page] = await Promise.all([rig.spawn(file), startServer(), openPage()]);
  const shows = (text) => expect.poll(() => page.textContent("#answer")).toBe(text);

  await page.goto(`http://127.0.0.1:${port}`);
  await page.click("button");
  await shows(chunks.slice(0, 20).join(""));
  await page.reload();
  await shows(chunks.slice(0, 20).join(""));
  await Promise.all([worker.kill(), server.stop()]);
  rest.release();
  await Promise.all([rig.spawn(file), startServer()]);

  await expect.poll(() => page.textContent("#status")).toBe("completed");
  expect(await page.textContent("#answer")).toBe(chunks.join(""));
  expect(rig.sim.ledger).toHaveLength(1);
}, 180_000);
