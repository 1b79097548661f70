import { context, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { Worker } from "@temporalio/worker";
import { input, llmStage, openai, pipeline, stage, tool } from "restage";
import { workflowBundle } from "restage/worker";
import { expect } from "vitest";
import { z } from "zod";
import { freePort } from "../../src/testing/free-port.js";
import { test } from "../support/rig.js";
import { latch, until, watch } from "../support/watch.js";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

const any = input(z.any());
const define = (output) => pipeline("p", { version: "1", input: any, output });
const traced = (work) => {
  const span = trace.getTracer("test").startSpan("request");
  return context.with(trace.setSpan(context.active(), span), async () => [await work(), span.spanContext().traceId]);
};

test("spans follow the GenAI conventions, continue the caller's trace, and hold no text", async ({ rig }) => {
  const lookup = tool("lookup", { description: "", input: z.object({ key: z.string() }), run: () => "MARKER result" });
  rig.sim.next(
    { httpError: { status: 500, message: "MARKER error" } },
    { toolCalls: [{ name: "lookup", arguments: { key: "MARKER key" } }] },
    "MARKER answer",
  );
  const retry = { initialInterval: 1 };
  await rig.serve([
    define(llmStage("act", { model: openai("gpt-5.4"), prompt: "MARKER prompt", tools: [lookup], retry })),
  ]);
  const [run, traceId] = await traced(() => rig.client.start("p", "MARKER input"));
  await run.result();

  const spans = exporter.getFinishedSpans().filter((span) => span.spanContext().traceId === traceId);
  const chat = ["chat gpt-5.4", "stage act"];
  expect(spans.map(({ name }) => name)).toEqual([...chat, ...chat, "execute_tool lookup", ...chat]);
  expect(spans[0].attributes["error.type"]).toBe("transient");
  expect(spans.at(-2).attributes).toMatchObject({
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "openai",
    "gen_ai.request.model": "gpt-5.4",
    "gen_ai.response.id": rig.sim.ledger[1].id,
    "gen_ai.usage.output_tokens": rig.sim.ledger[1].usage.output,
  });
  expect(JSON.stringify(spans.map(({ attributes, events, status }) => [attributes, events, status]))).not.toContain(
    "MARKER",
  );
});

test("with tracing on, 100 queries and a restart leave a clean replay and the same keys", async ({ rig }) => {
  const keys = [];
  const restarted = latch();
  const charge = stage("charge", {
    retry: { initialInterval: 200, backoffCoefficient: 1, maximumAttempts: 1_000 },
    async run(_, { idempotencyKey }) {
      keys.push(idempotencyKey);
      if (!(await Promise.race([restarted.then(() => true), Promise.resolve().then(() => false)])))
        throw new Error("Not yet.");
    },
  });
  const p = define(llmStage("ask", { needs: { charge }, model: openai("m"), prompt: "Go." }));
  const worker = await rig.serve([p]);
  const [run] = await traced(() => rig.client.start(p, null));
  await until(() => keys.length > 0);
  const handle = rig.client.temporal.workflow.getHandle(run.id);
  for (let n = 0; n < 100; n++) await handle.query("__temporal_workflow_metadata");
  await worker.stop();
  restarted.release();
  await rig.serve([p]);

  await run.result();
  expect(keys.length).toBeGreaterThan(1);
  expect(new Set(keys).size).toBe(1);
  await Worker.runReplayHistory({ workflowBundle }, await handle.fetchHistory(), run.id);
});

test("metrics count resumes, retries, tokens and stages that failed open", async ({ rig }) => {
  const file = new URL("../engine/fixtures/pipelines.mjs", import.meta.url);
  const rest = latch();
  rig.sim.next({ holdQueued: rest, json: { team: "sales" } });
  const first = await rig.spawn(file);
  const run = await rig.client.start("sorted", { topic: "bees" });
  await watch(run.events()).sees("stage:llm-response-created");
  await first.terminate();
  const address = `127.0.0.1:${await freePort()}`;
  await rig.spawn(file, { WORKER_METRICS: address });
  rest.release();
  const { usage } = await run.result();
  await (await rig.client.start("lenient", { topic: "bees" })).result();

  const lines = (await (await fetch(`http://${address}/metrics`)).text()).split("\n");
  const value = (pattern) =>
    Number(
      lines
        .find((line) => pattern.test(line))
        ?.split(" ")
        .at(-1),
    );
  expect(value(/^restage_resumes.*stage="sort"/)).toBe(1);
  expect(value(/^restage_retries.*reason="schema_validation"/)).toBe(1);
  expect(value(/^restage_tokens.*direction="output"/)).toBe(usage.output);
  expect(value(/^restage_failed_open/)).toBe(1);
});
