import { fileURLToPath } from "node:url";
import { openai } from "@ai-sdk/openai";
import { AiSdkPlugin } from "@temporalio/ai-sdk";
import { bundleWorkflowCode, NativeConnection, Worker } from "@temporalio/worker";
import { WORKER } from "../../contenders/temporal-settings.mjs";

const plugins = [new AiSdkPlugin({ modelProvider: openai })];

export const bundle = () =>
  bundleWorkflowCode({
    workflowsPath: fileURLToPath(new URL("workflows.mjs", import.meta.url)),
    plugins,
    // `ai` has dynamic imports, and a workflow bundle must be one file.
    webpackConfigHook: (config) => ({ ...config, output: { ...config.output, asyncChunks: false } }),
  });

export async function serve() {
  const connection = await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS });
  const workflowBundle = { codePath: process.env.BENCH_BUNDLE };
  void (await Worker.create({ ...WORKER, connection, workflowBundle, plugins })).run();
}
