// The runs whose histories are saved in this folder. Between them they use every kind of stage and ending.
import {
  approvalStage,
  input,
  llmStage,
  mapStage,
  openai,
  optional,
  pipeline,
  pipelineStage,
  StageError,
  stage,
  tool,
} from "restage";
import { z } from "zod";

const text = input(z.string().trim());
const define = (id, output) => pipeline(id, { version: "1", input: text, output });
const ask = (id, options = {}) => llmStage(id, { model: openai("m"), prompt: id, ...options });
const size = stage("size", { local: true, needs: { text }, run: ({ text }) => text.length });
const child = define("child", size);
const nothing = { description: "", input: z.object({}), run: () => "done" };

export const everything = define("everything", {
  size,
  flaky: stage("flaky", {
    retry: { initialInterval: 1 },
    run: (_, { attempt }) => (attempt > 1 ? attempt : Promise.reject(new Error("Not yet."))),
  }),
  large: stage("large", {
    needs: { made: stage("made", { run: () => "x".repeat(70_000) }) },
    run: ({ made }) => made.length,
  }),
  skipped: optional(stage("skipped", { when: () => false, run: () => 1 })),
  broken: optional(stage("broken", { run: () => Promise.reject(new StageError("No.")) })),
  sorted: ask("sorted", { model: [openai("broke"), openai("m")], output: z.object({ n: z.number() }) }),
  agent: ask("agent", { tools: [tool("look", nothing), tool("refund", { ...nothing, approval: true })] }),
  sub: pipelineStage("sub", { pipeline: child, input: () => "a" }),
  few: mapStage("few", { pipeline: child, items: () => ["a", "bb"] }),
  many: mapStage("many", { pipeline: child, items: () => Array(101).fill("a") }),
  ok: approvalStage("ok", { question: "Well?", answer: z.boolean() }),
  late: optional(approvalStage("late", { question: "Well?", answer: z.boolean(), timeout: 1 })),
});

export const single = define("single", ask("write"));
