// The usual way to call a model from Temporal: one activity for each call, which a retry sends again.
import { fileURLToPath } from "node:url";
import { Context } from "@temporalio/activity";
import { bundleWorkflowCode, NativeConnection, Worker } from "@temporalio/worker";
import OpenAI from "openai";
import { WORKER } from "../temporal-settings.mjs";

const model = "gpt-5.4-mini";

export const bundle = () =>
  bundleWorkflowCode({ workflowsPath: fileURLToPath(new URL("workflows.mjs", import.meta.url)) });

export async function serve() {
  const { responses } = new OpenAI({ maxRetries: 0 });
  const activities = {
    step: async () => "",
    echo: async (chunk) => chunk,
    ask: async (input) => (await responses.create({ model, input })).output_text,
    async stream(input) {
      const context = Context.current();
      const heartbeats = setInterval(() => context.heartbeat(), 500);
      try {
        let text = "";
        const events = await responses.create({ model, input, stream: true }, { signal: context.cancellationSignal });
        for await (const event of events) if (event.type === "response.output_text.delta") text += event.delta;
        return text;
      } finally {
        clearInterval(heartbeats);
      }
    },
  };
  const connection = await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS });
  const workflowBundle = { codePath: process.env.BENCH_BUNDLE };
  void (await Worker.create({ ...WORKER, connection, workflowBundle, activities })).run();
}
