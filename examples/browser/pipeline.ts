import { input, llmStage, openai, pipeline } from "restage";
import { z } from "zod";

const question = input(z.string().min(1).max(2_000));

const write = llmStage("write", {
  needs: { question },
  model: openai("gpt-5.4"),
  system: "Answer in three short paragraphs.",
  prompt: ({ question }) => question,
});

export const answer = pipeline("answer", { version: "1", input: question, output: write });
