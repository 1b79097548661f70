import { expect, inject, test } from "vitest";
import { launch, project } from "./restage.js";

// Once the worker serves, a new thread reports the heap that it was given, as the workflow thread's was.
const PIPELINE = `
import { Worker } from "node:worker_threads";
import { input, pipeline, stage } from "restage";
import { z } from "zod";

export const p = pipeline("p", { version: "1", input: input(z.null()), output: stage("s", { run: () => 1 }) });
const REPORT = \`
  const { parentPort } = require("node:worker_threads");
  const kept = [];
  for (let index = 0; index < 5e6; index++) kept[index % 3e5] = [index];
  parentPort.postMessage(require("node:v8").getHeapSpaceStatistics().find((it) => it.space_name === "new_space"));\`;
process.stdin.once("data", () =>
  new Worker(REPORT, { eval: true }).on("message", (young) => console.log(\`young \${young.space_size / 2 ** 20} MB\`)),
);
`;

async function youngGenerationMb(NODE_OPTIONS: string): Promise<number> {
  const { cwd } = project({ "p.mjs": PIPELINE });
  const env = { NODE_OPTIONS, TEMPORAL_ADDRESS: inject("temporal").address, RESTAGE_TASK_QUEUE: crypto.randomUUID() };
  const worker = launch(["worker", "p.mjs"], { cwd, env });
  try {
    await worker.prints("Worker ready");
    worker.done.stdin.write("report\n");
    await worker.prints(" MB");
    return Number(/young (\S+) MB/.exec(worker.output())?.[1]);
  } finally {
    await worker.stop();
  }
}

test("restage worker keeps its threads' young generation small", async () => {
  expect(await youngGenerationMb("")).toBeCloseTo(16, 0);
});

test("a user's own size in NODE_OPTIONS wins", async () => {
  expect(await youngGenerationMb("--max_semi_space_size=2")).toBeLessThan(5);
});
