import { resolve } from "node:path";
import { startTemporal } from "restage/testing";
import type { TestProject } from "vitest/node";

declare module "vitest" {
  interface ProvidedContext {
    temporal: { address: string; uiUrl: string };
  }
}

/** One real Temporal server for the whole run. Each test has a task queue of its own. */
export default async function setup(project: TestProject) {
  // Whatever the developer's shell points at, no test may reach it.
  for (const name of Object.keys(process.env)) {
    if (/^(OPENAI_|RESTAGE_|TEMPORAL_(?!CLI_PATH))/.test(name)) delete process.env[name];
  }
  process.env.OPENAI_BASE_URL = "http://127.0.0.1:9/v1";
  process.env.TEMPORAL_CONFIG_FILE = "/nonexistent";
  // Tests start hundreds of processes, which then share their compiled modules.
  process.env.NODE_COMPILE_CACHE = resolve("node_modules/.cache/compiled");
  const server = await startTemporal({ ui: true });
  project.provide("temporal", { address: server.address, uiUrl: server.uiUrl ?? "" });
  return () => server.close();
}
