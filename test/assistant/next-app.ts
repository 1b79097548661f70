import { cpSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, parse, resolve } from "node:path";
import { execaNode } from "execa";
import { onTestFinished } from "vitest";
import exampleConfig from "../../examples/assistant/next.config.mjs";
import { freePort } from "../../src/testing/free-port.js";
import { until } from "../support/watch.js";

const ROOT = resolve(import.meta.dirname, "../..");
const MODULES = realpathSync(join(ROOT, "node_modules"));
const NEXT = join(MODULES, "next/dist/bin/next");

/** What is left out saves time, and changes none of the code that runs. scripts/check-docs.mjs checks the types. */
const CONFIG = {
  ...exampleConfig,
  typescript: { ignoreBuildErrors: true },
  experimental: {
    ...exampleConfig.experimental,
    turbopackSourceMaps: false,
    turbopackInputSourceMaps: false,
    turbopackFileSystemCacheForBuild: false,
  },
  // Turbopack follows no link that leaves its root.
  turbopack: { root: parse(tmpdir()).root },
};

/** The example as a user's project: a copy of the package is in its node_modules, and the rest is one folder up. */
function copyExample(): string {
  const outer = mkdtempSync(join(tmpdir(), "restage-assistant-"));
  onTestFinished(() => rmSync(outer, { recursive: true, force: true }));
  const app = join(outer, "app");
  symlinkSync(MODULES, join(outer, "node_modules"), "junction");
  cpSync(join(ROOT, "examples/assistant"), app, { recursive: true, filter: (path) => !path.endsWith(".next") });
  writeFileSync(join(app, "package.json"), JSON.stringify({ private: true, type: "module" }));
  writeFileSync(join(app, "next.config.mjs"), `export default ${JSON.stringify(CONFIG)};`);
  for (const file of ["package.json", "dist"]) {
    cpSync(join(ROOT, file), join(app, "node_modules/restage", file), { recursive: true });
  }
  return app;
}

/** Builds the example with no Temporal in reach. `serve` starts that build, on the same port each time. */
export async function buildExample() {
  const cwd = copyExample();
  const env = { NEXT_TELEMETRY_DISABLED: "1", NODE_ENV: "production" };
  const build = await execaNode(NEXT, ["build"], { cwd, env: { ...env, TEMPORAL_ADDRESS: "127.0.0.1:9" }, all: true });
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;

  async function serve(settings: Record<string, string>) {
    const args = ["start", "--hostname", "127.0.0.1", "--port", `${port}`];
    const server = execaNode(NEXT, args, { cwd, env: { ...env, ...settings }, reject: false, stderr: "inherit" });
    const kill = async () => {
      server.kill("SIGKILL");
      await server;
    };
    onTestFinished(kill);
    await until(() => fetch(url).catch(() => false));
    return { kill };
  }
  return { url, buildLog: build.all, serve };
}
