import { execa } from "execa";
import { input, llmStage, openai, pipeline, tool } from "restage";
import { sseResponse } from "restage/client";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, deltas, latch, ofKind, until, watch } from "../support/watch.js";
import { frames, sent } from "./reading.js";

const any = input(z.any());
const output = z.array(z.string()).min(2);
const ask = (id, options = {}) =>
  llmStage(id, { model: openai("m"), prompt: id, output, retry: { initialInterval: 1 }, ...options });
const define = (last) => pipeline("p", { version: "1", input: any, output: last });
const partialsIn = (events) => ofKind(events, "stage:llm-partial");
const brief = ({ attempt, value, done }) => [attempt, value, done];

test("a retry and a tool round start the value again, and a browser can reconnect within it", async ({ rig }) => {
  const look = tool("look", { description: "Looks.", input: z.object({}), run: () => "seen" });
  const list = ask("list", { tools: [look] });
  const [first, second] = [latch(), latch()];
  rig.sim.next(
    { chunks: ['{"value":["o', 'ne"]}'], hold: { afterChunks: 1, until: first } },
    { commentary: "I will {look}.", toolCalls: [{ name: "look", arguments: {} }] },
    { chunks: ['{"value":["a",', '"b', '"]}'], hold: { afterChunks: 2, until: second } },
  );
  const lists = define(list);
  await rig.serve([lists]);
  const run = await rig.client.start(lists, null, { live: true });
  const partials = watch(run.partials(list));
  await until(() => partials.events.length > 0);
  expect(partials.events.map(brief)).toEqual([[1, ["o"], false]]);
  first.release();
  await until(() => partials.events.at(-1).value.length === 2);
  expect(brief(partials.events.at(-1))).toEqual([2, ["a", "b"], false]);

  // From a cursor in the middle of the JSON, the value still has what came before it.
  const events = run.events();
  for await (const event of events) if (event.delta === '{"value":["a",') break;
  const reader = (await sseResponse(run, { partials: true, lastEventId: events.cursor })).body.getReader();
  expect(Buffer.from((await reader.read()).value).toString()).toContain('"done":false,"value":["a","b"]');
  await reader.cancel();

  second.release();
  expect(brief((await partials.done).at(-1))).toEqual([2, ["a", "b"], true]);
});

test("a value is held back like text, and a call that cannot work says why", async ({ rig }) => {
  const draft = ask("draft");
  const reply = ask("reply", { needs: { draft }, check: (words) => !words.includes("PRIVATE") });
  const secret = { json: { value: ["PRIVATE", "too"] }, chunkDelayMs: 20 };
  rig.sim.next(secret, secret, { json: { value: ["a", "b"] } });
  const replies = define(reply);
  await rig.serve([replies]);
  const run = await rig.client.start(replies, null, { live: true });
  const [values, live] = await Promise.all([collect(run.partials(reply)), frames(run, { partials: true })]);
  expect(values.map(brief)).toEqual([[2, ["a", "b"], true]]);
  expect(JSON.stringify(live)).not.toContain("PRIVATE");
  const shown = await sent(run, { partials: true });
  expect([partialsIn(shown), deltas(shown)]).toEqual([values, []]);
  expect(partialsIn(await sent(run, { partials: true, stages: ["draft"] }))[0].value).toEqual(secret.json.value);
  expect((await collect((await run.rerun()).partials(reply))).map(brief)).toEqual([[1, ["a", "b"], true]]);

  const untyped = rig.client.get(run.id);
  expect(() => untyped.partials(reply)).toThrow(/need the pipeline value/);
  await expect(sseResponse(untyped, { partials: true })).rejects.toThrow(/need the pipeline value/);
  await expect(collect(run.partials(ask("other")))).rejects.toThrow('Stage "other" is no part of pipeline "p".');
  await expect(collect(run.partials(ask("text", { output: undefined })))).rejects.toThrow(/"output" schema/);
});

test("a partial value has the type of the schema's input", async () => {
  const flags = ["--noEmit", "--ignoreConfig", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"];
  const { stdout } = await execa("tsc", [...flags, "test/clients/fixtures/types.ts"], {
    preferLocal: true,
    reject: false,
  });
  expect(stdout).toBe("");
});
