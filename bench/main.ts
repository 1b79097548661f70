import { Argument, Command, Option } from "commander";
import { compare } from "./compare.js";
import { FEATURES, type Feature, scale } from "./growth/scale.js";
import { soak } from "./growth/soak.js";
import { ALL_CONTENDERS, type Contender, prepare } from "./harness/contenders.js";
import { hasOnlyLoopback, rerunOnLoopback } from "./harness/loopback-only.js";
import { ROWS } from "./rows/index.js";

interface Options {
  only?: Contender[];
  quick: boolean;
  online: boolean;
}

// Whatever the shell points at, no benchmark may reach it.
for (const name of Object.keys(process.env)) {
  if (/^(OPENAI_|RESTAGE_|RESTATE_|TEMPORAL_(?!CLI_PATH))/.test(name)) delete process.env[name];
}
process.env.TEMPORAL_CONFIG_FILE = "/nonexistent";

const program = new Command("npm run bench --")
  .description("Measures Restage beside its peers, and writes bench/results.json and docs/images/crash.svg.")
  .addArgument(new Argument("[rows...]").choices(Object.keys(ROWS)).default(Object.keys(ROWS), "all"))
  .addOption(new Option("--only <contenders...>", "measure only these, and save nothing").choices(ALL_CONTENDERS))
  .option("--quick", "use small sizes to try the harness, and save nothing", false)
  .option("--online", "do not cut Restate's server off from the network", false)
  .action(async (rows: string[], { only = ALL_CONTENDERS, quick, online }: Options) => {
    const contenders = ALL_CONTENDERS.filter((contender) => only.includes(contender));
    for (const contender of contenders) await prepare(contender);
    if (contenders.includes("restate") && !online && !hasOnlyLoopback()) process.exitCode = await rerunOnLoopback();
    else if (!(await compare(rows, contenders, quick))) process.exitCode = 1;
  });

program
  .command("scale")
  .description("time each feature at its usual size and at ten times that")
  .addArgument(new Argument("[features...]").choices(Object.keys(FEATURES)).default(Object.keys(FEATURES), "all"))
  .action((features: Feature[]) => scale(features, program.opts().quick));

program
  .command("soak")
  .description("report one worker's memory under a steady load")
  .argument("[minutes]", "for how long", Number, 10)
  .action((minutes: number) =>
    minutes > 0 && minutes <= 1_440 ? soak(minutes) : program.error("The minutes must be above 0, and at most 1440."),
  );

await program.parseAsync();
// A contender that failed half way through its start may still have a process, which ends when this one does.
process.exit();
