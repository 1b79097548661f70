// Commands are imported when they run, so that `restage --help` loads nothing but the argument parser.
import { createRequire } from "node:module";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { EXIT } from "./exit-codes.js";
import { tagOption } from "./tag-option.js";
import { useProxy } from "./worker/use-proxy.js";

const FILE = "a .ts, .js or .mjs module that exports pipelines";
const RUN = "the run's id";
const JSON_SOURCE = "JSON, @file, or - for stdin";

function wholeNumber(max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from 1${max < 2 ** 32 ? ` to ${max}` : " up"}.`);
  };
}
const count = wholeNumber(Number.MAX_SAFE_INTEGER);
const port = wholeNumber(65_535);

function delimiter(text: string): string {
  if (text === "tab" || text === "\\t") return "\t";
  if (/^[^"\r\n]$/.test(text)) return text;
  throw new InvalidArgumentError('Expected one character, or "tab".');
}

/** Runs the command that `argv` names, and returns the exit code. */
export async function runProgram(argv: string[]): Promise<number> {
  let exitCode: number = EXIT.ok;
  const program = new Command("restage")
    .description("Durable LLM pipelines on Temporal.")
    .version(createRequire(import.meta.url)("restage/package.json").version)
    .exitOverride();

  /** `Args` is what commander passes to an action: the operands and then the options. */
  const lazily =
    <Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<number>>) =>
    async (...args: Args): Promise<void> => {
      await useProxy();
      exitCode = await (await load())(...args);
    };

  program
    .command("demo")
    .description("kill a worker in the middle of an answer, and see the same answer finish")
    .option("--live", "use the OpenAI API with your key, for a few cents, in place of the simulator")
    .action(lazily(async () => (await import("./demo/demo.js")).demo));

  program
    .command("dev")
    .description("start Temporal, its Web UI, and a worker that reloads on save")
    .argument("<file>", FILE)
    .option("--port <port>", "Temporal's port", port, 7233)
    .option("--ui-port <port>", "the Web UI's port (default: --port + 1000)", port)
    .action(lazily(async () => (await import("./commands/dev.js")).dev));

  program
    .command("worker")
    .description("run a production worker")
    .argument("<file>", FILE)
    .option("--metrics <address>", "serve Prometheus metrics at this address, such as 127.0.0.1:9464")
    .action(lazily(async () => (await import("./commands/worker.js")).worker));

  program
    .command("run")
    .description("start a run: progress on stderr, the result as JSON on stdout")
    .argument("<pipeline>", "the pipeline's id")
    .requiredOption("--input <json>", JSON_SOURCE)
    .option("--id <id>", "the run's id; one that is running or has completed is not started again")
    .option("--token-budget <tokens>", "make no new model call once this many tokens are spent", count)
    .addOption(tagOption("a tag of the run"))
    .option("--pipeline-version <version>", "run this version of the pipeline")
    .option("--detach", "print the run's id and do not wait")
    .action(lazily(async () => (await import("./commands/run.js")).run));

  program
    .command("chat")
    .description("talk to a chat pipeline, in a session that Restage keeps")
    .argument("<pipeline>", "the chat pipeline's id")
    .option("--session <id>", "the session to begin or continue (default: a new one)")
    .option("--token-budget <tokens>", "make no new model call in a turn once it has spent this many tokens", count)
    .addOption(tagOption("a tag of the session"))
    .action(lazily(async () => (await import("./commands/chat.js")).chat));

  program
    .command("watch")
    .description("follow a run from its start to its end")
    .argument("<run>", RUN)
    .option("--json", "print every event as a line of JSON")
    .action(lazily(async () => (await import("./commands/run.js")).watch));

  program
    .command("show")
    .description("print a run's stages, with each attempt's answer")
    .argument("<run>", RUN)
    .option("--json", "print JSON")
    .action(lazily(async () => (await import("./commands/show.js")).show));

  program
    .command("ls")
    .description("list runs, and what waits for an answer or an event")
    .option("--limit <count>", "how many to list", count, 20)
    .addOption(tagOption("only the runs with this tag"))
    .option("--state <state>", "running, completed, failed, cancelled, terminated or timed_out")
    .option("--waiting", "only the runs that wait for an answer or an event")
    .option("--json", "print JSON")
    .action(lazily(async () => (await import("./commands/ls.js")).ls));

  program
    .command("cancel")
    .description("cancel a run and its model calls")
    .argument("<run>", RUN)
    .option("--json", "print JSON")
    .action(lazily(async () => (await import("./commands/steer.js")).cancel));

  program
    .command("answer")
    .description("answer a stage or a tool call that waits for a person")
    .argument("<run>", RUN)
    .argument("<approval>", "the id that `restage ls` shows, or for a stage's first question its name")
    .requiredOption("--value <json>", JSON_SOURCE)
    .action(lazily(async () => (await import("./commands/steer.js")).answer));

  program
    .command("send")
    .description("send an outside event to a run")
    .argument("<run>", RUN)
    .argument("<name>", "the name of an eventStage, or its path in a child, such as each[3]/paid")
    .option("--value <json>", JSON_SOURCE, "null")
    .action(lazily(async () => (await import("./commands/steer.js")).send));

  program
    .command("rerun")
    .description("start a new run that reuses what an earlier one finished")
    .argument("<run>", RUN)
    .option("--from <stage>", "run this stage again too, and all that depends on it")
    .option("--id <id>", "the new run's id")
    .option("--detach", "print the new run's id and do not wait")
    .action(lazily(async () => (await import("./commands/run.js")).rerun));

  program
    .command("batch")
    .description("run a pipeline once for each row of a file")
    .argument("<pipeline>", "the pipeline's id")
    .argument("<rows>", "a CSV, JSONL or JSON file")
    .requiredOption("--out <results.jsonl>", "where results go; rows that are already there are not run again")
    .option("--concurrency <count>", "how many runs at a time (default: as many as help)", count)
    .addOption(
      new Option("--on-new-version <choice>", "what to do with results of another version").choices(["keep", "redo"]),
    )
    .option("--delimiter <character>", "the CSV delimiter", delimiter)
    .addOption(new Option("--decimal <character>", "the decimal mark of CSV numbers").choices([".", ","]))
    .addOption(new Option("--date-order <order>", "the order of day and month in CSV dates").choices(["dmy", "mdy"]))
    .option("--encoding <name>", "the encoding of the rows file, such as windows-1252")
    .action(lazily(async () => (await import("./commands/batch.js")).batch));

  program
    .command("graph")
    .description("print a file's pipelines as a Mermaid flowchart")
    .argument("<file>", FILE)
    .action(lazily(async () => (await import("./commands/graph.js")).graph));

  try {
    await program.parseAsync(argv);
    return exitCode;
  } catch (error) {
    // Commander has already printed the help, the version or the mistake.
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.commandFailed;
    throw error;
  }
}
