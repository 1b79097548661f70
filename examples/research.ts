// A plan, searches side by side, a draft that a critic sends back until it is good, and a branch.
//
//   restage dev examples/research.ts
//   restage run research --input '{"question":"Why is the sky blue?"}'
import { input, llmStage, loopStage, mapStage, oneOf, openai, pipeline, stage } from "restage";
import { z } from "zod";

const model = openai("gpt-5.4");

const query = input(z.string());
const search = pipeline("search", {
  version: "1",
  input: query,
  output: llmStage("find", {
    needs: { query },
    model,
    tools: [{ type: "web_search" }],
    prompt: ({ query }) => `Search, and note what you find: ${query}`,
  }),
});

const brief = input(z.object({ question: z.string(), notes: z.array(z.string()), objection: z.string().optional() }));
const draft = llmStage("draft", {
  needs: { brief },
  model,
  prompt: ({ brief: { question, notes, objection } }) =>
    [`Answer: ${question}`, ...notes, objection ? `A critic said of the last draft: ${objection}` : ""].join("\n"),
});
const critic = llmStage("critic", {
  needs: { draft },
  model,
  prompt: ({ draft }) => `Criticise: ${draft}`,
  output: z.object({ accepted: z.boolean(), objection: z.string() }),
});
const revise = pipeline("revise", { version: "1", input: brief, output: { draft, critic } });

const request = input(z.object({ question: z.string() }));
const plan = llmStage("plan", {
  needs: { request },
  model,
  prompt: ({ request }) => `Plan web searches for: ${request.question}`,
  output: z.array(z.string()).min(1).max(5),
});
const notes = mapStage("notes", { needs: { plan }, pipeline: search, items: ({ plan }) => plan });
const refine = loopStage("refine", {
  needs: { request, notes },
  pipeline: revise,
  input: ({ request, notes }, last) => ({ question: request.question, notes, objection: last?.critic.objection }),
  until: ({ critic }) => critic.accepted,
  maxRounds: 3,
  onMaxRounds: "last",
});

const publish = stage("publish", {
  needs: { refine },
  when: ({ refine }) => refine.critic.accepted,
  run: ({ refine }) => ({ answer: refine.draft }),
});
const escalate = stage("escalate", {
  needs: { refine },
  when: ({ refine }) => !refine.critic.accepted,
  run: ({ refine }) => ({ needsAPerson: refine.critic.objection }),
});

export const research = pipeline("research", { version: "1", input: request, output: oneOf(publish, escalate) });
