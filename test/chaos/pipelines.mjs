// What the workers serve. Every prompt starts with its run's id, and every output depends on all that came before it.
import { setTimeout as sleep } from "node:timers/promises";
import { input, llmStage, mapStage, openai, pipeline, stage, tool } from "restage";
import { chatPipeline, chatStage } from "restage/chat";
import { z } from "zod";

/** The sabotage: a model that is told which response to resume, and asks for a new one. */
function forgetful(model) {
  const { name, background } = model;
  return { name, background, respond: (request) => model.respond({ ...request, resumeResponseId: undefined }) };
}

const wrap = process.env.CHAOS_BREAK_RESUME ? forgetful : (model) => model;
// Faults come far more often here than the default number of attempts is meant for.
const asking = { model: wrap(openai("gpt-5.4")), maxAttempts: 10 };
const working = { heartbeatTimeout: "4s", retry: { maximumAttempts: 10, initialInterval: 100 } };

const job = input(z.object({ id: z.string() }));
const define = (id, output) => pipeline(id, { version: "1", input: job, output });
const write = (id, settings) =>
  llmStage(id, { ...asking, needs: { job }, prompt: (needs) => `${needs.job.id} ${id}`, ...settings });

const facts = stage("facts", { ...working, needs: { job }, run: (needs) => sleep(100, `${needs.job.id} facts`) });
const outline = write("outline", { model: wrap(openai("gpt-5.4-mini", { mode: "poll" })) });
const essay = write("essay", { needs: { facts, outline }, prompt: (needs) => `${needs.facts} ${needs.outline}` });
export const graph = define("graph", essay);

const verdict = z.object({ team: z.enum(["billing"]), reason: z.string() });
export const schema = define("schema", write("sort", { output: verdict }));

const lookUp = tool("lookUp", {
  ...working,
  description: "Looks up a key.",
  input: z.object({ key: z.string() }),
  run: ({ key }) => sleep(100, `found-${key}`),
});
export const tools = define("tools", write("act", { tools: [lookUp] }));

export const item = define("item", write("note"));
const items = (needs) => ["a", "b"].map((letter) => ({ id: `${needs.job.id} ${letter}` }));
export const map = define("map", mapStage("each", { ...working, needs: { job }, pipeline: item, items }));

const polite = chatStage("polite", ({ query }) => ({ query: `${query} please` }), { ...working, local: true });
export const chat = chatPipeline("chat", { ...asking, version: "1", stages: [polite] });
