import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    maxConcurrency: 4,
    testTimeout: 90_000,
    hookTimeout: 90_000,
    maxWorkers: 2,
    expect: { poll: { timeout: 45_000, interval: 20 } },
    // The built package is loaded by Node itself, as it is for users.
    server: { deps: { external: [/\/dist\//] } },
  },
});
