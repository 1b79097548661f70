import { input, llmStage, openai, pipeline, tool } from "restage";
import { z } from "zod";
import type { Rig } from "../support/rig.js";

export const call = (name, args = {}) => ({ name, arguments: args });
export const calls = (...toolCalls) => ({ toolCalls });

export const define = (name, run = () => name, options = {}) =>
  tool(name, { description: name, input: z.object({}), run, ...options });

/** A pipeline whose one stage, `act`, has these tools. Its input is the prompt. */
export function agent(tools, id = "agent") {
  const text = input(z.string());
  const act = llmStage("act", { needs: { text }, model: openai("gpt-5.4"), prompt: ({ text }) => text, tools });
  return pipeline(id, { version: "1", input: text, output: act });
}

/** The tools that the provider's request with this number offered. */
export const offered = ({ sim }: Rig, index: number) =>
  (sim.ledger.at(index).request.body.tools ?? []).map(({ name, type }) => name ?? type);

/** The tools' results that the provider's request with this number carried. */
export const told = ({ sim }: Rig, index = -1) => sim.ledger.at(index).request.toolResults.map(({ output }) => output);
