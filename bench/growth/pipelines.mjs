// The pipelines of `scale` and `soak`.
import { llmStage, loopStage, mapStage, pipeline, stage, tool } from "restage";
import { z } from "zod";
import { chain, model, prompt } from "../contenders/restage/pipelines.mjs";

/** A graph is fixed where it is defined, so each size is a pipeline of its own. */
const GRAPH_SIZES = [2, 20, 200];

const echo = (id, needs) => stage(id, { needs, run: ({ last }) => last });
const from = (id, output) => pipeline(id, { version: "1", input: prompt, output });

function wide(size) {
  const ids = Array.from({ length: size }, (_, index) => `stage-${index}`);
  return from(`wide-${size}`, Object.fromEntries(ids.map((id) => [id, echo(id, { last: prompt })])));
}

const ask = (options) => llmStage("ask", { needs: { prompt }, model, prompt: ({ prompt }) => prompt, ...options });

const turnPage = tool("turn-page", {
  description: "Gives a page of the book.",
  input: z.object({ page: z.number() }),
  run: ({ page }) => `Page ${page}. `.repeat(50),
});

const each = mapStage("each", {
  needs: { prompt },
  items: ({ prompt }) => Array.from({ length: Number(prompt) }, (_, index) => `item ${index}`),
  pipeline: chain("item", 1, echo),
});

const again = loopStage("again", {
  needs: { prompt },
  pipeline: chain("round", 1, echo),
  input: (_, last) => `${Number(last ?? 0) + 1}`,
  until: (output, { prompt }) => output === prompt,
  maxRounds: 1_000,
});

export default [
  ...GRAPH_SIZES.flatMap((size) => [chain(`chain-${size}`, size, echo), wide(size)]),
  from("map", each),
  from("loop", again),
  from("answer", ask()),
  from("tools", ask({ tools: [turnPage], maxRounds: 500 })),
];
