import { connect } from "restage/client";
import pipelines from "./pipelines.mjs";

const client = await connect();

export async function start(workflow, id, prompt, { live, historyOnly }) {
  const pipeline = pipelines.find((pipeline) => pipeline.id === workflow);
  const run = await client.start(historyOnly ? workflow : pipeline, prompt, { id, live });
  return {
    result: async () => (await run.result()).output,
    async *text() {
      for await (const event of run.events()) if (event.kind === "stage:llm-text-delta") yield event.delta;
    },
  };
}
