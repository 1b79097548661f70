// Replays recorded provider traffic through the built models, and compares the simulator's traffic with it.
// Usage: node scripts/check-recordings.mjs FOLDER
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { checkBatch } from "./recordings/batch.mjs";
import { CASES as OPENAI_CASES } from "./recordings/cases.mjs";
import { COMPATIBLE_CASES } from "./recordings/compatible-cases.mjs";
import { replay } from "./recordings/replay.mjs";
import { shapeChecks } from "./recordings/shapes.mjs";

const CASES = { ...OPENAI_CASES, ...COMPATIBLE_CASES };
const counts = { passed: 0, failed: 0 };

async function check(name, run) {
  try {
    await run();
    counts.passed++;
    console.log(`ok    ${name}`);
  } catch (error) {
    counts.failed++;
    console.log(`FAIL  ${name}\n${String(error.message).replace(/^/gm, "      ")}`);
  }
}

function fail(message) {
  throw new Error(message);
}

const folder = process.argv[2];
if (folder && existsSync(folder)) {
  const compatible = existsSync(join(folder, "compatible")) ? readdirSync(join(folder, "compatible")) : [];
  const files = [...readdirSync(folder), ...compatible.map((file) => `compatible/${file}`)].filter((file) =>
    file.endsWith(".json"),
  );
  const recordings = new Map();
  for (const name of new Set([...Object.keys(CASES), ...files.map((file) => file.slice(0, -".json".length))])) {
    await check(`replay ${name}`, async () => {
      if (!Object.hasOwn(CASES, name)) fail("No outcome is stated for this file. Add one in scripts/recordings.");
      const { exchanges } = JSON.parse(readFileSync(join(folder, `${name}.json`), "utf8"));
      // The simulator imitates neither other servers nor hosted tools, so its traffic is not compared with these.
      if (!name.startsWith("compatible/")) recordings.set(name, exchanges);
      await replay(exchanges, CASES[name]);
    });
  }
  for (const [name, run] of shapeChecks(recordings)) await check(`shape  ${name}`, run);
  await check("shape  batch/responses-batch", () => checkBatch(join(folder, "batch/responses-batch.json")));
} else {
  await check("folder", () => fail(folder ? `There is no folder ${folder}.` : "Give the folder of recordings."));
}

console.log(`${counts.passed} passed, ${counts.failed} failed`);
process.exitCode = counts.failed > 0 ? 1 : 0;
