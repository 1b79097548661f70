import { randomUUID } from "node:crypto";
import { openai, tool } from "restage";
import { chatPipeline } from "restage/chat";
import { z } from "zod";
import { latch, numbered, until } from "../support/watch.js";

export const call = (name, args = {}) => ({ name, arguments: args });
export const define = (name, run, options = {}) =>
  tool(name, { description: name, input: z.object({ order: z.string().optional() }), run, ...options });

export const agent = (options = {}) => chatPipeline("agent", { version: "1", model: openai("gpt-5.4"), ...options });

/** Serves an agent whose model repeats the question, unless the test scripts something else. */
export async function serveAgent(rig, options = {}, sessionOptions = {}) {
  const pipeline = agent(options);
  rig.sim.reply(({ user }) => `Re: ${user.slice(0, 40)}`);
  const worker = await rig.serve([pipeline]);
  return { pipeline, worker, session: rig.client.session(pipeline, randomUUID(), sessionOptions) };
}

/** Scripts an answer that pauses after three of its six words. */
export function holdNextAnswer(rig) {
  const go = latch();
  const index = rig.sim.ledger.length;
  rig.sim.next({ chunks: numbered(6), hold: { afterChunks: 3, until: go } });
  return { release: go.release, reached: () => until(() => rig.sim.ledger[index]?.chunks.length === 3) };
}

export const lines = (messages) => messages.map(({ role, content }) => `${role}: ${content}`);

/** What the provider was sent in one request, an item to a line. */
export const sent = ({ request }) =>
  request.body.input.map((item) => {
    if (item.type === "function_call") return `call ${item.name}`;
    return item.type === "function_call_output" ? `result ${item.output}` : `${item.role}: ${item.content}`;
  });

export const answered = async (sending) => (await (await sending).result()).output;
