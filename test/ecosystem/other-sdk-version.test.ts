import { cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { expect, inject, test } from "vitest";
import { project } from "../cli/restage.js";

const MODULES = resolve(import.meta.dirname, "../../node_modules");
const SDK = "@temporalio/worker";
const manifest = JSON.parse(readFileSync(join(MODULES, SDK, "package.json"), "utf8"));
const CURE = `npm install --save-exact ${SDK}@${manifest.version}`;

/** Runs a worker's script in a project whose SDK is Restage's own, or a second copy with another version. */
function runWorker(sdk: "same" | "other", prelude: string, options = "") {
  const { cwd, write } = project({
    "worker.mjs": `
      import { NativeConnection, Runtime } from "${SDK}";
      import { input, pipeline, stage } from "restage";
      import { createWorker } from "restage/worker";
      import { z } from "zod";
      const pipelines = [pipeline("p", { version: "1", input: input(z.null()), output: stage("s", { run: () => 1 }) })];
      ${prelude}
      await (await createWorker({ pipelines, taskQueue: "${crypto.randomUUID()}", ${options} })).runUntil(async () => {});
      console.log("served");
      process.exit();`,
  });
  const copy = join("node_modules", SDK);
  write("node_modules/@temporalio/.keep", "");
  if (sdk === "same") symlinkSync(join(MODULES, SDK), join(cwd, copy), "junction");
  else {
    write(join(copy, "package.json"), JSON.stringify({ ...manifest, version: "1.27.0" }));
    for (const entry of readdirSync(join(MODULES, SDK)).filter((name) => name !== "package.json")) {
      cpSync(join(MODULES, SDK, entry), join(cwd, copy, entry), { recursive: true });
    }
  }
  const env = { TEMPORAL_ADDRESS: inject("temporal").address, NODE_PATH: MODULES };
  return execa(process.execPath, ["worker.mjs"], { cwd, env, reject: false });
}

const INSTALL = "Runtime.install({});";
const CONNECT = "const connection = await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS });";

test("a Runtime installed on another version of the SDK is refused, with what to install", async () => {
  const { stderr } = await runWorker("other", INSTALL);
  expect(stderr).toContain(`Runtime.install was called on ${SDK} 1.27.0`);
  expect(stderr).toContain(CURE);
});

test("a connection from another version of the SDK is refused, with what to install", async () => {
  const { stderr } = await runWorker("other", CONNECT, "connection");
  expect(stderr).toContain('"connection" is not a NativeConnection');
  expect(stderr).toContain(CURE);
});

test("another version of the SDK may serve the project's own needs in the same process", async () => {
  expect((await runWorker("other", CONNECT)).stdout).toContain("served");
});

test("the version that the error names takes both", async () => {
  expect((await runWorker("same", INSTALL + CONNECT, "connection")).stdout).toContain("served");
});
