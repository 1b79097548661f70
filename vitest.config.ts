import { defineConfig } from "vitest/config";

/** It keeps two cores busy for minutes, and would starve any test beside it. */
const LARGE_MAP = "test/workloads/large-map.test.ts";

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
          name: "all",
          include: ["test/**/*.test.ts"],
          exclude: [LARGE_MAP],
          sequence: { groupOrder: 1 },
        },
      },
      { test: { ...shared, name: "alone", include: [LARGE_MAP], sequence: { groupOrder: 2 } } },
    ],
  },
});
