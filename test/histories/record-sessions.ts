// npx tsx test/histories/record-sessions.ts FOLDER
// Like record.ts, for sessions and what agents do in them.
import { mcpTools, openai, pipelineTool } from "restage";
import { chatPipeline, historyBudget } from "restage/chat";
import { agent, answered, call, define, holdNextAnswer } from "../sessions/agent.js";
import { watch } from "../support/watch.js";
import { overStdio } from "../tools/fixtures/stdio.mjs";
import { startRecording } from "./recording.js";

const model = openai("gpt-5.4");
const clerk = chatPipeline("clerk", { version: "1", model });
const tools = [
  define("refund", () => "Refunded.", { approval: true }),
  pipelineTool(clerk, { description: "" }),
  mcpTools(overStdio, { only: ["whoami"] }),
];
const stages = [historyBudget({ tokens: 300, count: (text) => text.length / 4, summarise: model })];
let saves = 0;
const store = {
  save: async () => (saves++ === 1 ? Promise.reject(new Error("down")) : undefined),
  read: async () => undefined,
  find: async () => undefined,
  delete: async () => undefined,
};
const stored = chatPipeline("stored", { version: "1", model, store });
const pipeline = agent({ system: "Be brief.", stages, tools: { among: tools, pick: () => tools } });

const { client, sim, serve, save } = await startRecording([pipeline, stored]);
sim.reply("Yes.");
await (await serve()).runUntil(async () => {
  const session = client.session(pipeline, "long", { tags: { tenant: "acme" } });
  sim.next({ toolCalls: [call("refund"), call("clerk", { query: "Why?" }), call("whoami")] });
  const first = await session.send("Refund it", { id: "first" });
  for await (const event of first.events()) {
    if (event.kind === "stage:approval-requested") await first.answer(event.approvalId, true);
  }
  await answered(session.regenerate());
  await session.send("Refund it", { id: "first" });
  for (let turn = 0; turn < 6; turn++) await answered(session.send("Why? ".repeat(60)));

  const kept = client.session(stored, "kept");
  const held = holdNextAnswer({ sim });
  await kept.send("One");
  await held.reached();
  await kept.send("Two");
  // These make the workflow continue as new in the middle of the turn.
  const workflow = client.temporal.workflow.getHandle("restage:session/stored/kept");
  const { runId } = await workflow.describe();
  while ((await workflow.describe()).runId === runId) await workflow.signal("restage:stop", "no such run");
  await answered(kept.send("Three", { ifBusy: "interrupt" }));
  await answered(kept.send("Four"));
  await kept.delete();

  sim.next({ toolCalls: [call("refund")] });
  await watch((await client.session(pipeline, "open").send("Refund it")).events()).sees("stage:approval-requested");
});
await save((id) => /^(agent|stored)\/\w+\/\w+$/.test(id));
