// Runs before each test file that shares its process with others, and leaves the next one a clean environment.
import { afterAll, vi } from "vitest";
import { quietRuntime } from "./quiet-runtime.js";
import { reuseWorkflowThreads } from "./workflow-threads.js";

quietRuntime();
reuseWorkflowThreads();

const environment = { ...process.env };

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllGlobals();
  vi.unstubAllEnvs();
  for (const name of Object.keys(process.env)) if (!(name in environment)) delete process.env[name];
  Object.assign(process.env, environment);
});
