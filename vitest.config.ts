import { globSync, readFileSync } from "node:fs";
import { defineConfig } from "vitest/config";

/** These need leases that never lapse falsely, which a machine that is busy with other tests cannot promise. */
const LEASE = ["test/engine/lease.test.ts", "test/rate-limits/two-workers.test.ts"];
/** Each keeps two cores busy for a minute or more, so they have a command of their own: `npm run test:large`. */
const LARGE = [
  "test/workloads/large-map.test.ts",
  "test/chaos/short.test.ts",
  "test/upgrade/upgrade.test.ts",
  "test/assistant/page.test.ts",
];
/** These start the command line many times over, so they have a command of their own: `npm run test:cli`. */
const CLI = ["test/cli/**/*.test.ts", "test/batch/**/*.test.ts"];
/** With these `npm test` would take over ten minutes, so they have a command of their own: `npm run test:agents`. */
const AGENTS = ["test/sessions/**/*.test.ts", "test/tools/**/*.test.ts"];
/** It installs a real model server, so it has a command of its own: `npm run test:llama`. */
const LLAMA_CPP = "test/llama-cpp/llama-cpp.test.ts";

/** What a process can do only once, or cannot undo: Temporal's runtime, a global tracer, a mocked module. */
const LASTING_CHANGE = /createTestEnvironment\(|Runtime\.install\(|\.register\(|vi\.(mock|doMock|resetModules)\(/;
/** Each of these gets a process of its own. */
const ISOLATED = globSync("test/**/*.test.ts", { exclude: [...LEASE, ...AGENTS, ...CLI, ...LARGE, LLAMA_CPP] }).filter(
  (file) => LASTING_CHANGE.test(readFileSync(file, "utf8")),
);
/** Other files take turns in a few processes, which load and optimise the SDKs once. */
const sharedProcesses = { isolate: false, setupFiles: "test/support/shared-process.ts" };

const shared = {
  maxConcurrency: 4,
  maxWorkers: 3,
  testTimeout: 120_000,
  hookTimeout: 90_000,
  expect: { poll: { timeout: 45_000, interval: 20 } },
  // The built package is loaded by Node itself, as it is for users.
  server: { deps: { external: [/\/dist\//] } },
};

export default defineConfig({
  test: {
    globalSetup: "test/support/global-setup.ts",
    projects: [
      {
        test: {
          ...shared,
          ...sharedProcesses,
          name: "all",
          include: ["test/**/*.test.ts"],
          exclude: [...LEASE, ...AGENTS, ...CLI, ...LARGE, LLAMA_CPP, ...ISOLATED],
          sequence: { groupOrder: 1 },
        },
      },
      { test: { ...shared, name: "isolated", include: ISOLATED, sequence: { groupOrder: 1 } } },
      { test: { ...shared, ...sharedProcesses, name: "agents", include: AGENTS, sequence: { groupOrder: 1 } } },
      { test: { ...shared, name: "alone", include: LEASE, sequence: { groupOrder: 2 } } },
      // Four files take most of its time, and the one that started late would finish alone on one core.
      {
        test: { ...shared, ...sharedProcesses, name: "cli", include: CLI, maxWorkers: 4, sequence: { groupOrder: 3 } },
      },
      { test: { ...shared, name: "large", include: LARGE, maxWorkers: 1, sequence: { groupOrder: 4 } } },
      { test: { ...shared, name: "llama", include: [LLAMA_CPP], sequence: { groupOrder: 5 } } },
    ],
  },
});
