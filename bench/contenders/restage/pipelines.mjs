import { input, llmStage, openai, pipeline, stage } from "restage";
import { z } from "zod";

export const prompt = input(z.string());
export const model = openai("gpt-5.4-mini");

const ask = (id, needs) => llmStage(id, { needs: { prompt, ...needs }, model, prompt: ({ prompt }) => prompt });

/** `length` stages, each of which needs the one before. */
export function chain(id, length, link) {
  let last = prompt;
  for (let index = 1; index <= length; index++) last = link(`stage-${index}`, { last });
  return pipeline(id, { version: "1", input: prompt, output: last });
}

export default [
  chain("answer", 1, ask),
  chain("wait", 1, ask),
  chain("fiveModels", 5, ask),
  chain("fiveSteps", 5, (id, needs) => stage(id, { needs, local: true, run: () => "" })),
];
