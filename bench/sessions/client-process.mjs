// The web server's side of the rows on sessions.
import { randomUUID } from "node:crypto";
import { connect } from "restage/client";
import pipelines from "../contenders/restage/pipelines.mjs";
import { expose } from "../harness/expose.mjs";
import { chats } from "./pipelines.mjs";

const client = await connect();
const oneStage = pipelines.find(({ id }) => id === "answer");

const promptOf = (ask) => JSON.stringify({ ...ask, id: randomUUID() });
const describe = (workflowId, runId) => client.temporal.workflow.getHandle(workflowId, runId).describe();

expose({
  /** Without `sessionId` it times a one-stage run, which is live as every turn is. */
  async firstWordMs(ask, sessionId) {
    const session = sessionId && client.session(chats.plain, sessionId);
    const startedAt = performance.now();
    const run = await (session ? session.send(promptOf(ask)) : client.start(oneStage, promptOf(ask), { live: true }));
    let ms;
    for await (const { kind } of run.events())
      if (kind === "stage:llm-text-delta") ms ??= performance.now() - startedAt;
    await run.result();
    // This waits until the turn is recorded, so that the work does not fall into the next measurement.
    if (session) await session.current();
    if (ms === undefined) throw new Error(`Run ${run.id} streamed no text.`);
    return ms;
  },

  async turn(chat, sessionId, ask) {
    const session = client.session(chats[chat], sessionId);
    const startedAt = performance.now();
    const run = await session.send(promptOf(ask));
    await run.result();
    const ms = performance.now() - startedAt;
    const { historySize, parentExecution } = await describe(run.id);
    return { ms, runBytes: historySize, parent: parentExecution };
  },

  historyBytes: async ({ workflowId, runId }) => (await describe(workflowId, runId)).historySize,
});
