import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { InvalidArgumentError, program } from "commander";
import prettyMs from "pretty-ms";
import { isEncrypted, runChaos } from "./chaos.js";
import { report } from "./report.js";

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number from 1.");
  return Number(text);
}

const options = program
  .name("npm run chaos --")
  .description("Runs pipelines through failures, deploys and reruns, and checks Restage's promises.")
  .option("--seed <n>", "decides the runs and the faults; an even one encrypts every payload", positive, 1)
  .option("--runs <n>", "how many runs", positive, 1_000)
  .option("--break-resume", "use a model that cannot resume, to see the checks fail", false)
  .parse()
  .opts<{ seed: number; runs: number; breakResume: boolean }>();

// Whatever the developer's shell points at, nothing here may reach it.
for (const name of Object.keys(process.env)) {
  if (/^(OPENAI_|RESTAGE_|TEMPORAL_(?!CLI_PATH))/.test(name)) delete process.env[name];
}
process.env.TEMPORAL_CONFIG_FILE = "/nonexistent";

const dir = mkdtempSync(join(tmpdir(), `restage-chaos-${options.seed}-`));
console.log(
  `Seed ${options.seed}: ${options.runs} runs${isEncrypted(options.seed) ? " under a codec" : ""}, in ${dir}\n`,
);
const findings = await runChaos({ ...options, dir });
console.log(`${report(findings)}\n\nTook ${prettyMs(performance.now())}.`);

if (findings.violations.length === 0) rmSync(dir, { recursive: true });
else {
  console.log(
    `The events, the ledger, the effects, the blows and the workers' logs are kept in ${dir}. For the histories:`,
  );
  console.log(`  temporal server start-dev --db-filename ${join(dir, "temporal.db")}`);
  process.exitCode = 1;
}
