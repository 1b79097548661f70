import { input, llmStage, mapStage, openai, pipeline, stage } from "restage";
import { z } from "zod";
import { chunksOf, MAP_CONCURRENCY, PARALLEL_STAGES } from "../../harness/answers.mjs";

export const prompt = input(z.string());
export const model = openai("gpt-5.4-mini");

const ask = (id, needs) => llmStage(id, { needs: { prompt, ...needs }, model, prompt: ({ prompt }) => prompt });

/** `length` stages, each of which needs the one before. */
export function chain(id, length, link) {
  let last = prompt;
  for (let index = 1; index <= length; index++) last = link(`stage-${index}`, { last });
  return pipeline(id, { version: "1", input: prompt, output: last });
}

const parallelStages = chunksOf(PARALLEL_STAGES).map((chunk) => {
  const id = `stage-${chunk.trim()}`;
  return [id, stage(id, { needs: { prompt }, run: () => chunk })];
});

const each = mapStage("each", {
  needs: { prompt },
  items: ({ prompt }) => chunksOf(JSON.parse(prompt).chunks),
  pipeline: chain("item", 1, (id, needs) => stage(id, { needs, run: ({ last }) => last })),
  concurrency: MAP_CONCURRENCY,
});

export default [
  chain("answer", 1, ask),
  chain("unwatched", 1, ask),
  chain("wait", 1, ask),
  chain("fiveModels", 5, ask),
  chain("fiveSteps", 5, (id, needs) => stage(id, { needs, local: true, run: () => "" })),
  pipeline("sharedInput", { version: "1", input: prompt, output: Object.fromEntries(parallelStages) }),
  pipeline("map", { version: "1", input: prompt, output: each }),
];
