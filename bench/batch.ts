// Measures `restage batch`: what a killed worker and an interrupt cost, and whether memory grows with the rows.
// Usage: tsx bench/batch.ts [recovery|memory] [--scale 0.1]
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { connect, type RestageClient } from "restage/client";
import { startSimulator, startTemporal } from "restage/testing";
import { runBatch } from "../src/batch/index.js";
import { spawnWorker } from "../test/support/spawn-worker.js";

const CLI = fileURLToPath(new URL("../dist/src/cli/main.js", import.meta.url));
const PIPELINES = new URL("../test/batch/fixtures/orders.mjs", import.meta.url);
const REPORT_PEAK = "data:text/javascript,process.on('exit',()=>console.log(process.resourceUsage().maxRSS))";

const { values, positionals } = parseArgs({
  options: { scale: { type: "string", default: "1" } },
  allowPositionals: true,
});
const scaled = (rows: number) => Math.round(rows * Number(values.scale));

/** A server, a simulator, a worker and a rows file, all of one measurement's own. */
async function setUp(rows: number, chunkDelayMs: number) {
  const folder = mkdtempSync(join(tmpdir(), "restage-bench-"));
  const temporal = await startTemporal({ dbFile: join(folder, "temporal.db") });
  const sim = await startSimulator({
    chunkDelayMs,
    reply: ({ user }) => ({ chunks: ["An ", "answer ", "to ", user] }),
  });
  const env = {
    TEMPORAL_ADDRESS: temporal.address,
    RESTAGE_TASK_QUEUE: "bench",
    OPENAI_BASE_URL: sim.url,
    OPENAI_API_KEY: "sk-bench",
  };
  let worker = await spawnWorker(PIPELINES, env);
  const [input, out] = [join(folder, "rows.csv"), join(folder, "results.jsonl")];
  const texts = Array.from(
    { length: rows },
    (_, row) => `Order ${row} has not arrived. ${"Please look into it. ".repeat(8)}`,
  );
  writeFileSync(input, ["text,count", ...texts.map((text, row) => `${text},${row}`)].join("\n"));
  return {
    sim,
    texts,
    input,
    out,
    address: temporal.address,
    batch: () =>
      execa(process.execPath, ["--import", REPORT_PEAK, CLI, "batch", "once", input, "--out", out], {
        env,
        reject: false,
      }),
    lines: () => (existsSync(out) ? readFileSync(out, "utf8").split("\n").slice(0, -1) : []),
    async replaceWorker() {
      await worker.kill();
      worker = await spawnWorker(PIPELINES, env);
    },
    async [Symbol.asyncDispose]() {
      await worker.kill();
      await Promise.all([sim.close(), temporal.close()]);
      rmSync(folder, { recursive: true });
    },
  };
}

async function completes(command: Promise<{ exitCode?: number; stdout: string; stderr: string }>): Promise<number> {
  const { exitCode, stdout, stderr } = await command;
  if (exitCode !== 0) throw new Error(`restage batch exited with ${exitCode}:\n${stderr}`);
  return Math.round(Number(stdout) / 1024);
}

async function recovery(rows: number): Promise<void> {
  await using rig = await setUp(rows, 100);
  const began = Date.now();
  const first = rig.batch();
  const untilDone = async (share: number) => {
    while (rig.lines().length < rows * share && first.exitCode === null) await sleep(50);
  };
  await untilDone(1 / 3);
  await rig.replaceWorker();
  await untilDone(2 / 3);
  first.kill("SIGINT");
  const interruptedWith = (await first).exitCode;
  await completes(rig.batch());
  const seconds = Math.round((Date.now() - began) / 1000);

  const results = rig.lines().map((line) => JSON.parse(line));
  const right = results.filter(
    ({ row, output }, index) => row === index + 1 && output === `An answer to ${rig.texts[index]}`,
  );
  // A response's id was saved if its run's history announces it.
  await using client = await connect({ address: rig.address });
  const saved = new Set<string>();
  for (const { runId } of results) {
    for await (const event of client.get(runId).events()) {
      if (event.kind === "stage:llm-response-created") saved.add(event.responseId);
    }
  }
  const paid = rig.sim.ledger.length;
  const withNoSavedId = rig.sim.ledger.filter(({ id }) => !saved.has(id)).length;
  console.table([
    { rows, results: results.length, right: right.length, paid, withNoSavedId, interruptedWith, seconds },
  ]);
  if (right.length !== rows || paid - withNoSavedId !== rows) process.exitCode = 1;
}

/**
 * The command at the end of a batch, when it holds the most: it finds all but the last rows finished, and runs those.
 * Running every row would take an hour on two cores, so the earlier results are written by a client that starts nothing.
 */
async function memory(rows: number, run: number) {
  await using rig = await setUp(rows, 0);
  await using client = await connect({ address: rig.address, taskQueue: "bench" });
  const all = readFileSync(rig.input, "utf8");
  writeFileSync(rig.input, all.split("\n").slice(0, -run).join("\n"));
  const result = async () => ({ output: "An earlier answer.", usage: { input: 50, output: 5 } });
  const idle = { describe: (id: string) => client.describe(id), start: async () => ({ result }) };
  await runBatch(idle as unknown as RestageClient, "once", { rows: rig.input, out: rig.out });
  writeFileSync(rig.input, all);

  const began = Date.now();
  const peakMB = await completes(rig.batch());
  const seconds = Math.round((Date.now() - began) / 1000);
  return { rows, run: rig.sim.ledger.length, results: rig.lines().length, peakMB, seconds };
}

if (positionals[0] !== "memory") await recovery(scaled(2_000));
if (positionals[0] !== "recovery") {
  console.table([await memory(scaled(10_000), scaled(1_000)), await memory(scaled(100_000), scaled(1_000))]);
}
