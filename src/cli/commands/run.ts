import { connect, type Run, StageError, type Tags } from "../../client/index.js";
import { EXIT } from "../exit-codes.js";
import { interruption } from "../interruption.js";
import { ownFrames } from "../own-frames.js";
import { readJson } from "../read-json.js";
import { type Display, openDisplay } from "../terminal/display.js";
import { oneLine, plainJson, plainText, shellWord } from "../terminal/plain-text.js";

interface RunOptions {
  input: string;
  id?: string;
  tokenBudget?: number;
  pipelineVersion?: string;
  tag?: Tags;
  detach?: boolean;
}

export async function run(pipeline: string, options: RunOptions): Promise<number> {
  const { id, tokenBudget, pipelineVersion: version, tag: tags } = options;
  const input = await readJson("--input", options.input);
  const display = openDisplay(process.stderr);
  await using client = await connect({ onNoWorker: (message) => display.note(oneLine(message)) });
  return await afterStart(
    await client.start(pipeline, input, { id, tokenBudget, version, tags, live: true }),
    display,
    options,
  );
}

export async function rerun(runId: string, options: { from?: string; id?: string; detach?: boolean }): Promise<number> {
  const display = openDisplay(process.stderr);
  await using client = await connect({ onNoWorker: (message) => display.note(oneLine(message)) });
  return await afterStart(
    await client.get(runId).rerun({ from: options.from, id: options.id, live: true }),
    display,
    options,
  );
}

export async function watch(runId: string, { json }: { json?: boolean }): Promise<number> {
  const display = json ? eventsAsJson : openDisplay(process.stdout);
  await using client = await connect({ onNoWorker: (message) => display.note(oneLine(message)) });
  return await follow(client.get(runId), display, { printResult: !json });
}

const eventsAsJson: Display = {
  event: (_, event) => console.log(plainJson(event)),
  note: (line) => console.error(line),
  close() {},
};

async function afterStart(run: Run, display: Display, { detach }: { detach?: boolean }): Promise<number> {
  if (detach) {
    console.log(oneLine(run.id));
    return EXIT.ok;
  }
  const followed = follow(run, display, { printResult: true });
  display.note(`Run ${oneLine(run.id)}`);
  return followed;
}

/** Shows a run until it ends or Ctrl-C is pressed, and returns the exit code. */
async function follow(run: Run, display: Display, { printResult }: { printResult: boolean }): Promise<number> {
  const signal = interruption();
  const id = shellWord(run.id);
  try {
    try {
      for await (const event of run.events({ signal })) display.event(run.id, event);
    } finally {
      display.close();
    }
    const result = await run.result({ signal });
    if (result.simulated) console.error("This result is simulated: no model was asked, and its text is made up.");
    if (printResult) console.log(plainJson(result, process.stdout.isTTY ? 2 : undefined));
    return EXIT.ok;
  } catch (error) {
    if (signal.aborted) {
      console.error(`\nThe run goes on.\n  Follow it: restage watch ${id}\n  Stop it:   restage cancel ${id}`);
      return EXIT.interrupted;
    }
    if (!StageError.is(error)) throw error;
    console.error(plainText([error.message, ...ownFrames(error.cause)].join("\n")));
    if (error.stage !== undefined) console.error(`See each attempt with: restage show ${id}`);
    return EXIT.runFailed;
  }
}
