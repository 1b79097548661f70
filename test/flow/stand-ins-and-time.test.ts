import {
  approvalStage,
  eventStage,
  input,
  llmStage,
  loopStage,
  mapStage,
  openai,
  optional,
  pipeline,
  pipelineStage,
  pipelineTool,
  sleepStage,
  stage,
} from "restage";
import { createTestEnvironment, type TestEnvironment } from "restage/testing";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { latch } from "../support/watch.js";

const HOUR = 3_600_000;
const word = input(z.string());
const effects: string[] = [];

const draft = llmStage("draft", { needs: { word }, model: openai("gpt-5.4-mini"), prompt: ({ word }) => word });
const write = pipeline("write", { version: "1", input: word, output: draft });
const each = mapStage("each", { pipeline: write, items: () => ["a", "b", "c"] });
const once = pipelineStage("once", { pipeline: write, input: () => "d" });
const refine = loopStage("refine", { pipeline: write, input: () => "e", until: () => true, maxRounds: 2 });
const paid = eventStage("paid", { schema: z.number(), timeout: "30h" });
const agreed = approvalStage("agreed", { question: () => "Go on?", answer: z.boolean(), timeout: "40h" });
const nap = sleepStage("nap", { for: "12h" });
const charge = stage("charge", { run: () => effects.push("charge"), undo: () => effects.push("refund") });
const never = stage("never", { when: () => false, run: () => "real" });
const ship = stage("ship", { needs: { charge }, run: () => "shipped" });
const everything = pipeline("everything", {
  version: "1",
  input: word,
  output: { each, once, refine, paid, agreed, nap, ship, never: optional(never) },
});

const moment = input(z.number());
const second = sleepStage("second", { for: "6h" });
const third = sleepStage("third", { needs: { moment, second }, until: ({ moment }) => moment });
const rest = pipeline("rest", { version: "1", input: moment, output: third });
const later = pipelineStage("later", { needs: { moment, nap }, pipeline: rest, input: ({ moment }) => moment });
const day = pipeline("day", { version: "1", input: moment, output: later });
const patient = pipeline("patient", {
  version: "1",
  input: word,
  output: { paid: optional(paid), agreed: optional(agreed), ship },
});

const tools = [pipelineTool(write, { description: "Writes." }), pipelineTool(rest, { description: "Rests." })];
const act = llmStage("act", { model: openai("gpt-5.4"), prompt: "Help.", tools });
const agent = pipeline("agent", { version: "1", input: word, output: act });

let env: TestEnvironment;
beforeAll(async () => {
  env = await createTestEnvironment({ pipelines: [everything, day, patient, agent] });
});
afterAll(() => env.close());

test("a stand-in takes the place of any kind of stage, by stage or by path, until it is disposed of", async () => {
  const standIns = [
    env.standIn("each/draft", ({ word }) => `all ${word}`),
    env.standIn("each[1]/draft", "only b"),
    env.standIn(refine, "refined"),
    env.standIn(paid, 5),
    env.standIn("agreed", true),
    env.standIn(nap, null),
    env.standIn(charge, 7),
    env.standIn(ship, ({ charge }: { charge: number }) => `shipped for ${charge}`),
    env.standIn(never, "stood in"),
  ];
  onTestFinished(() => {
    for (const standIn of standIns) standIn[Symbol.dispose]();
  });
  env.simulator.next("from the model");
  const { output, stages } = await (await env.client.start(everything, "x")).result();
  expect(output).toEqual({
    each: ["all a", "only b", "all c"],
    once: "from the model",
    refine: "refined",
    paid: 5,
    agreed: true,
    nap: null,
    ship: "shipped for 7",
  });
  expect(stages.never?.status).toBe("skipped");

  using _ = env.standIn(draft, () => Promise.reject(new Error("no model today")));
  const failed = (await env.client.start(everything, "x")).result();
  await expect(failed).rejects.toMatchObject({
    stage: expect.stringMatching(/\/draft$/),
    message: expect.stringContaining("no model today"),
  });
  expect(env.simulator.ledger).toHaveLength(1);
  expect(effects).toEqual([]);
});

test("a stand-in that could never apply, or a time that is none, is refused", async () => {
  expect(() => env.standIn("each/darft", 1)).toThrow(/no stage "each\/darft".*each\/draft/);
  for (const path of ["draft", "once[0]/draft", "each[x]/draft", "each[0]", ""]) {
    expect(() => env.standIn(path, 1)).toThrow("have no stage");
  }
  expect(() => env.standIn(stage("ship", { run: () => 1 }), 1)).toThrow('no stage "ship"');
  expect(() => env.standIn("ship", new Date())).toThrow("plain JSON");
  await expect(env.skipTime(-1)).rejects.toThrow("duration");
});

test("skipped time passes as real time would, also in a child that starts meanwhile", async () => {
  const run = await env.client.start(day, Date.now() + 24 * HOUR);
  await env.skipTime("23h", { heldAfter: "1m" });
  const { view } = await run.view();
  expect([...view.values()].map(({ id, status }) => `${id} ${status}`)).toEqual([
    "nap completed",
    "later running",
    "later/second completed",
    "later/third running",
  ]);
  await env.skipTime("1h", { heldAfter: "1m" });
  expect((await run.status()).state).toBe("completed");
});

test("timeouts end in their turn, although a stage is held", async () => {
  const held = latch();
  using _ = env.standIn(ship, () => held.then(() => "late"));
  const run = await env.client.start(patient, "x");
  await env.skipTime("39h", { heldAfter: 200 });
  expect((await run.status()).waiting).toMatchObject([{ stageId: "agreed" }]);
  await env.skipTime("1h", { heldAfter: 200 });

  held.release();
  const { output, stages } = await run.result();
  expect(output).toEqual({ ship: "late" });
  expect([stages.paid?.error?.code, stages.agreed?.error?.code]).toEqual(["event_timeout", "approval_timeout"]);
});

test("stand-ins and the clock reach into sub-agents", async () => {
  using _every = env.standIn("act/draft", "any");
  using _second = env.standIn("act[write.1.2]/draft", "second");
  const toolCalls = [
    ["write", "a"],
    ["write", "b"],
    ["rest", 0],
  ].map(([name, input]) => ({ name, arguments: { input } }));
  env.simulator.next({ toolCalls }, "Done.");
  const run = await env.client.start(agent, "");
  await env.skipTime("6h");
  await run.result();
  const { toolResults } = env.simulator.ledger.at(-1).request;
  expect(toolResults.slice(0, 2).map(({ output }) => output)).toEqual(["any", "second"]);
});
