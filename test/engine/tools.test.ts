import { input, llmStage, openai, pipeline, StageError, tool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, deltas, latch, ofKind, until, watch } from "../support/watch.js";

const FILE = new URL("./fixtures/pipelines.mjs", import.meta.url);
const question = input(z.object({ text: z.string() }));
const call = (name, args = {}) => ({ name, arguments: args });
const define = (name, run, options = {}) => tool(name, { description: name, input: z.object({}), run, ...options });

async function start(rig, options, text = "Help.") {
  const prompt = (needs) => needs.question.text;
  const act = llmStage("act", { needs: { question }, model: openai("gpt-5.4"), prompt, ...options });
  await rig.serve([pipeline("p", { version: "1", input: question, output: act })]);
  return rig.client.start("p", { text });
}

test("a round's calls run at once as activities named for their tools", async ({ rig }) => {
  const [left, right] = [latch(), latch()];
  const meet = (name, own, other) =>
    define(
      name,
      async ({ n }, { needs }) => {
        own.release();
        await other;
        return { n: n + 1, asked: needs.question.text };
      },
      { input: z.object({ n: z.number() }) },
    );
  rig.sim.next({ chunks: ["Looking. "], toolCalls: [call("a", { n: 1 }), call("b", { n: 2 })] }, { chunks: ["Done."] });
  const run = await start(rig, { tools: [meet("a", left, right), meet("b", right, left), { type: "web_search" }] });

  const { output, usage } = await run.result();
  expect(output).toBe("Done.");
  expect(usage.input).toBe(rig.sim.ledger[0].usage.input + rig.sim.ledger[1].usage.input);
  expect(rig.sim.ledger[1].request.toolResults.map(({ output }) => JSON.parse(output).n)).toEqual([2, 3]);
  expect(rig.sim.ledger[1].request.body.tools).toContainEqual({ type: "web_search" });
  const types = (await rig.history(run.id)).map((e) => e.activityTaskScheduledEventAttributes?.activityType.name);
  expect(types.filter(Boolean)).toEqual(["act", "a", "b", "act"]);

  const events = await collect(run.events());
  expect(events.slice(2, -2).map(({ kind }) => kind.replace("stage:", ""))).toEqual([
    ...["llm-request", "llm-text-delta", "tool-call", "tool-call", "tool-result", "tool-result"],
    ...["llm-text-delta", "llm-response-created", "llm-call"],
  ]);
  expect(deltas(events, 1)).toEqual(["Looking. ", "Done."]);
  expect(events.at(-3)).toMatchObject({ rawResponseId: rig.sim.ledger[1].id, tokenUsage: usage });
});

test("bad arguments, an unknown tool and a tool's final failure go back to the model", async ({ rig }) => {
  let tries = 0;
  const broken = define("broken", () => Promise.reject(new StageError(`down ${++tries}`, { retryable: true })), {
    retry: { initialInterval: 1 },
  });
  const typed = define("typed", () => "ran", { input: z.object({ n: z.number() }) });
  rig.sim.next(
    { toolCalls: [call("typed", { n: "one" }), call("typed", "{"), call("ghost"), call("broken")] },
    "Sorry.",
  );
  const run = await start(rig, { tools: [broken, typed] });

  expect((await run.result()).output).toBe("Sorry.");
  expect(rig.sim.ledger[1].request.toolResults.map(({ output }) => output)).toEqual(
    [/n: expected number/, /not valid JSON/, /no tool named "ghost"/, /down 3/].map((text) =>
      expect.stringMatching(text),
    ),
  );
  expect(ofKind(await collect(run.events()), "stage:tool-retry")).toHaveLength(2);
});

test("a schema retry does not run tools again", async ({ rig }) => {
  let runs = 0;
  rig.sim.next({ toolCalls: [call("count")] }, { json: { n: "x" } }, { json: { n: 1 } });
  const run = await start(rig, { tools: [define("count", () => ++runs)], output: z.object({ n: z.number() }) });

  expect((await run.result()).output).toEqual({ n: 1 });
  expect(runs).toBe(1);
  expect(rig.sim.ledger[2].request).toMatchObject({
    user: expect.stringMatching(/expected number/),
    toolResults: [{ output: "1" }],
  });
});

test("rounds are capped", async ({ rig }) => {
  rig.sim.reply({ toolCalls: [call("again")] });
  const run = await start(rig, { tools: [define("again", () => "more")], maxRounds: 3 });
  await expect(run.result()).rejects.toMatchObject({ code: "max_rounds" });
  expect(rig.sim.ledger).toHaveLength(3);
});

test("an 800 KB prompt and 100 rounds of 5 KB complete, and history grows linearly", async ({ rig }) => {
  rig.sim.reply(({ round }) => (round <= 100 ? { toolCalls: [call("read")] } : "Done."));
  const run = await start(
    rig,
    { tools: [define("read", () => "r".repeat(5_000))], maxRounds: 101 },
    "p".repeat(800_000),
  );

  expect((await run.result()).output).toBe("Done.");
  expect(rig.sim.ledger).toHaveLength(101);
  // The input, the prompt, and each round's result with about as much again around it.
  const { historySize } = await rig.client.temporal.workflow.getHandle(run.id).describe();
  expect(historySize).toBeLessThan(2 * 800_000 + 100 * 12_000);
}, 240_000);

test("after a kill a finished tool is not run again, the other keeps its key, and a round is resumed", async ({
  rig,
}) => {
  const last = latch();
  rig.sim.next({ toolCalls: [call("quick"), call("slow")] }, { text: "Done.", holdQueued: last });
  const first = await rig.spawn(FILE);
  const run = await rig.client.start("agent", { topic: "bees" });
  await watch(run.events()).sees("stage:tool-result");
  await until(() => rig.effects().length === 2);
  await first.kill();
  rig.open("slow");
  const second = await rig.spawn(FILE);
  await until(async () => rig.sim.ledger[1] && (await run.status()).stages.act.responseId === rig.sim.ledger[1].id);
  await second.kill();
  last.release();
  await rig.spawn(FILE);

  expect((await run.result()).output).toBe("Done.");
  const slow = rig.effects().find((line) => line.startsWith("slow"));
  expect(rig.effects().sort()).toEqual(["quick", slow, slow]);
  expect(rig.sim.ledger).toHaveLength(2);
});

test("no secret reaches history, events or logs, even when the provider echoes it", async ({ rig }) => {
  const [key, header] = ["sk-MARKER-in-the-api-key", "MARKER-in-a-tool-header"];
  const echo = `${key} and Bearer ${header}`;
  rig.sim.next(
    { httpError: { status: 500, message: echo } },
    { chunks: [echo] },
    { httpError: { status: 401, message: echo } },
  );
  const worker = await rig.spawn(FILE, { OPENAI_API_KEY: key, TOOL_SECRET: header, WORKER_LOG: "DEBUG" });
  const good = await rig.client.start("hosted", { topic: "bees" }, { live: true });
  await good.result();
  const bad = await rig.client.start("hosted", { topic: "bees" });
  const error = await bad.result().catch((thrown) => thrown);

  expect(JSON.stringify(rig.sim.ledger[0].request.body)).toContain(header);
  expect(error.code).toBe("authentication");
  for (const run of [good, bad]) {
    const history = await rig.historyText(run.id);
    expect(history).toContain("bees");
    expect(history + JSON.stringify(await collect(run.events()))).not.toContain("MARKER");
  }
  expect(worker.log()).toContain("Activity failed");
  expect(worker.log() + error.message).not.toContain("MARKER");
});
