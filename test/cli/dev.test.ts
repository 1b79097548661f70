import { readdirSync } from "node:fs";
import { join } from "node:path";
import { startSimulator } from "restage/testing";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../src/testing/free-port.js";
import { latch } from "../support/watch.js";
import { launch, project, restage } from "./restage.js";

const PIPELINE = `
import { input, llmStage, openai, pipeline, stage } from "restage";
import { z } from "zod";
import { greeting } from "./lib/greeting.js";

const name = input(z.string());
const greet = stage("greet", { needs: { name }, run: ({ name }): string => greeting + " " + name });
const poem = llmStage("poem", { needs: { name }, model: openai("gpt-5.4"), prompt: () => "A poem." });
export const hello = pipeline("hello", { version: "1", input: name, output: { greet, poem } });
`;

async function setUp(type) {
  const { cwd, write } = project({
    "package.json": JSON.stringify({ type }),
    "hello.ts": PIPELINE,
    "lib/greeting.ts": 'export const greeting = "Hello";',
  });
  const [port, uiPort] = [await freePort(), await freePort()];
  const cli = (args, options) => restage(args, { env: { TEMPORAL_ADDRESS: `127.0.0.1:${port}` }, ...options });
  const start = (env) => {
    const dev = launch(["dev", "hello.ts", "--port", `${port}`, "--ui-port", `${uiPort}`], { cwd, env });
    onTestFinished(() => dev.stop().then(() => {}));
    return dev;
  };
  const greet = async (...args) =>
    JSON.parse((await cli(["run", "hello", "--input", '"Ada"', ...args])).stdout).output.greet;
  return { cwd, write, port, cli, start, greet };
}

test.each(["module", "commonjs"])(
  "in a %s project, dev reloads on a saved import and outlasts a broken one",
  async (type) => {
    const { write, start, greet } = await setUp(type);
    const dev = start();
    await dev.prints("using the simulator, whose answers are made up");
    await dev.prints("Serving hello@1");
    expect(await greet()).toBe("Hello Ada");

    write("lib/greeting.ts", 'export { greeting } from "./later.js";');
    await dev.prints("Cannot load");
    await dev.prints("Waiting for the next save");
    write("lib/later.ts", 'export const greeting = "Hi";');
    await dev.prints("Serving hello@1");
    expect(await greet()).toBe("Hi Ada");
  },
);

test("dev takes its key from .env, and replaces a worker that is killed in mid-answer", async () => {
  const { write, cli, start } = await setUp("module");
  await using provider = await startSimulator();
  const rest = latch();
  provider.next({ chunks: ["Roses ", "are ", "red."], hold: { afterChunks: 1, until: rest } });
  write(".env", Buffer.from(`\ufeffOPENAI_API_KEY="sk-mine"\r\nOPENAI_BASE_URL=${provider.url}\r\n`, "utf16le"));
  const dev = start();
  await dev.prints("Serving hello@1");
  await cli(["run", "hello", "--id", "poem", "--input", '"Ada"', "--detach"]);
  await expect.poll(async () => (await cli(["show", "poem"])).stdout).toMatch(/^(?=.*✓ greet)(?=.*resp_)/s);

  process.kill(Number(dev.output().match(/worker process (\d+)/)[1]), "SIGKILL");
  await dev.prints("The worker died. Starting another.");
  rest.release();
  expect((await cli(["watch", "poem"])).stdout).toContain('"poem":"Roses are red."');
  expect(provider.ledger).toMatchObject([{ request: { headers: { authorization: "Bearer sk-mine" } } }]);
});

test.each([
  [{}, true],
  [
    { OPENAI_API_KEY: "sk-mine", OPENAI_BASE_URL: "http://127.0.0.1:9", RESTAGE_SIMULATOR_URL: "http://127.0.0.1:9" },
    false,
  ],
])("with %j, dev's models know whether they are simulated", async (env, simulated) => {
  const { write, start } = await setUp("module");
  write("hello.ts", `${PIPELINE}\nconsole.error("simulated:", openai("gpt-5.4").account("").simulated === true);`);
  await start(env).prints(`simulated: ${simulated}`);
});

test("dev keeps runs and large payloads across a restart, and uses a key when there is one", async () => {
  const { cwd, port, cli, start } = await setUp("commonjs");
  await using provider = await startSimulator();
  // A CommonJS file gets a copy of Restage of its own, whose errors the worker must still know.
  provider.next({ httpError: { status: 429, retryAfterMs: 10 } });
  const first = start({ OPENAI_API_KEY: "sk-mine", OPENAI_BASE_URL: provider.url, TEMPORAL_NAMESPACE: "production" });
  await first.prints("Serving hello@1");
  expect(first.output()).not.toContain("simulator");

  const rival = await restage(["dev", "hello.ts", "--port", `${port}`], { cwd });
  expect(rival).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(`Port ${port} is not free`) });

  const name = "x".repeat(3_000_000);
  const run = await cli(["run", "hello", "--id", "kept", "--input", "-"], { input: JSON.stringify(name) });
  expect(run.stderr).toContain("poem: attempt 1 failed (rate_limit), retrying");
  expect(JSON.parse(run.stdout).output.greet === `Hello ${name}`).toBe(true);
  expect(provider.ledger).toHaveLength(1);
  expect(readdirSync(join(cwd, ".restage/payloads"))).not.toEqual([]);
  expect((await first.stop()).exitCode).toBe(0);

  await start().prints("Serving hello@1");
  expect((await cli(["ls"])).stdout).toMatch(/kept +hello +completed/);
});
