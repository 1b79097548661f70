import { input, llmStage, pipeline, pipelineStage, stage } from "restage";
import { chatPipeline } from "restage/chat";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect } from "../support/watch.js";
import { page } from "./reading.js";

const extras = { reasoning: "Hmm. ".repeat(8_000), citations: [page(1)] };
const answering = (output) => ({ respond: async () => ({ output, ...extras }) });

test("a chat turn has reasoning and citations, and neither takes an input or a result over the limit", async ({
  rig,
}) => {
  const any = input(z.any());
  const define = (id, output) => pipeline(id, { version: "1", input: any, output });
  const long = llmStage("long", { model: answering("x".repeat(1_990_000)), prompt: "?" });
  const next = stage("next", { needs: { long }, run: (_, { reports }) => reports.long.truncated });
  const child = define("child", llmStage("short", { model: answering("Hi"), prompt: "?" }));
  await rig.serve([
    chatPipeline("chat", { version: "1", model: answering("Hi") }),
    define("full", { long, next }),
    define("parent", pipelineStage("inner", { pipeline: child, input: () => null })),
  ]);
  const [full, parent] = await Promise.all([rig.client.start("full", null), rig.client.start("parent", null)]);

  const deltas = await collect(rig.client.stream("chat", { query: "?" }, { id: rig.taskQueue }));
  expect(deltas.at(-1).citations).toEqual(extras.citations);
  expect((await rig.client.get(rig.taskQueue).result()).output).toMatchObject({ content: "Hi", ...extras });

  const { output, stages } = await full.result();
  expect([output.next, stages.long.truncated, stages.long.reasoning]).toEqual([true, true, undefined]);
  await parent.result();
  expect(await rig.historyText(parent.id)).not.toContain("Hmm.");
});
