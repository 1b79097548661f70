import { execa } from "execa";
import { approvalStage, input, llmStage, mapStage, openai, optional, pipeline, stage, tool } from "restage";
import { createWorker } from "restage/worker";
import { expect, test } from "vitest";
import { z } from "zod";

const text = input(z.string());
const run = () => 1;
const model = openai("m");
const one = stage("one", { run });
const define = (output, given = text) => pipeline("p", { version: "1", input: given, output });
const look = () => tool("look", { description: "", input: z.object({}), run });

test.each([
  [() => stage("restage:plan", { run }), /Restage's own/],
  [() => stage("a/b", { run }), /stage "a\/b": the id must be/],
  [() => stage("s", {}), /stage "s": "run" must be a function/],
  [() => stage("s", { run, retries: 3 }), /no option "retries"/],
  [() => stage("s", { run, needs: { gone: undefined } }), /"needs.gone" must be an input, a stage/],
  [() => stage("s", { run, needs: [one] }), /"needs" must be an object/],
  [() => stage("s", { run, startToCloseTimeout: "soon" }), /"startToCloseTimeout"/],
  [() => stage("s", { run, retry: { maximumAttempts: 0 } }), /"retry.maximumAttempts" must be a whole number/],
  [() => llmStage("s", { model: "gpt-5.4", prompt: "" }), /"model" must be a model such as/],
  [() => llmStage("s", { model }), /needs a "prompt"/],
  [() => llmStage("s", { model, prompt: "", output: z.object({ when: z.date() }) }), /"output": .*when/],
  [() => llmStage("s", { model, prompt: "", tools: [look(), look()] }), /two tools are named "look"/],
  [() => llmStage("s", { model, prompt: "", previousResponse: one }), /must be an llmStage/],
  [() => mapStage("s", { pipeline: define(one), items: run, concurrency: 5_000 }), /from 1 to 1000/],
  [() => approvalStage("s", { question: "?", answer: {} }), /"answer" must be a zod/],
  [() => optional(text), /takes a stage/],
  [() => define({ one, two: stage("one", { run }) }), /two different stages are named "one"/],
  [() => define(stage("s", { run, needs: { text } }), input(z.string())), /stage "s" needs an input\(\) that is not/],
  [() => define({}), /at least one stage/],
])("a mistake is refused where it is written: %s", (mistake, message) => {
  expect(mistake).toThrow(message);
});

test("a worker refuses two pipelines of one id and version, and an activity named like a stage", async () => {
  await expect(createWorker({ pipelines: [define(one), define({ one })] })).rejects.toThrow(/Two different pipelines/);
  await expect(createWorker({ pipelines: [define(one)], activities: { one: run } })).rejects.toThrow(/activity "one"/);
});

test("types flow without annotations, and refuse what is not JSON", async () => {
  const flags = ["--noEmit", "--ignoreConfig", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"];
  const { stdout } = await execa("tsc", [...flags, "test/engine/fixtures/types.ts"], {
    preferLocal: true,
    reject: false,
  });
  expect(stdout).toBe("");
});

test("restage/client loads nothing native, and neither does restage", async () => {
  const script = `await import("restage/client"); await import("restage");
    console.log(process.report.getReport().sharedObjects.filter((file) => file.endsWith(".node")).length)`;
  expect((await execa("node", ["--input-type=module", "-e", script])).stdout).toBe("0");
});
