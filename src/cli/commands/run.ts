import { readFailedUndos } from "../../client/failed-undos.js";
import { connect, type RestageClient, type Run, StageError, type Tags } from "../../client/index.js";
import { watchLargeMapWaits } from "../../client/large-map-waits.js";
import { planOf } from "../../client/run-view.js";
import type { RunState } from "../../protocol/state/run-state.js";
import { EXIT } from "../exit-codes.js";
import { interruption } from "../interruption.js";
import { ownFrames } from "../own-frames.js";
import { readJson } from "../read-json.js";
import { type Display, lineDisplay, openDisplay } from "../terminal/display.js";
import { oneLine, plainJson, plainText, shellWord } from "../terminal/plain-text.js";
import { failedUndo } from "../terminal/wording.js";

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
    client,
    await client.start(pipeline, input, { id, tokenBudget, version, tags, live: true }),
    display,
    options,
  );
}

export async function rerun(runId: string, options: { from?: string; id?: string; detach?: boolean }): Promise<number> {
  const display = openDisplay(process.stderr);
  await using client = await connect({ onNoWorker: (message) => display.note(oneLine(message)) });
  return await afterStart(
    client,
    await client.get(runId).rerun({ from: options.from, id: options.id, live: true }),
    display,
    options,
  );
}

export async function watch(runId: string, { json }: { json?: boolean }): Promise<number> {
  const display = json ? eventsAsJson : openDisplay(process.stdout);
  await using client = await connect({ onNoWorker: (message) => display.note(oneLine(message)) });
  return await follow(client, client.get(runId), display, { printResult: !json });
}

const eventsAsJson: Display = {
  ...lineDisplay(process.stderr),
  event: (_, event) => console.log(plainJson(event)),
};

async function afterStart(
  client: RestageClient,
  run: Run,
  display: Display,
  { detach }: { detach?: boolean },
): Promise<number> {
  if (detach) {
    console.log(oneLine(run.id));
    return EXIT.ok;
  }
  const followed = follow(client, run, display, { printResult: true });
  display.note(`Run ${oneLine(run.id)}`);
  return followed;
}

/** Shows a run until it ends or Ctrl-C is pressed, and returns the exit code. */
async function follow(
  client: RestageClient,
  run: Run,
  display: Display,
  { printResult }: { printResult: boolean },
): Promise<number> {
  const signal = interruption();
  const id = shellWord(run.id);
  let state: RunState | undefined;
  try {
    try {
      using _ = watchLargeMapWaits(client.temporal, run.id, (waits) => display.itemWaits(run.id, waits));
      for await (const delivery of run.events({ signal }).deliveries()) {
        if (!delivery.released) display.event(run.id, delivery.event, planOf(delivery));
        if (!delivery.prefix) state = delivery.state;
      }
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
    // The error of a run that failed names these itself.
    const undos = state?.cancelling ? await readFailedUndos(client.temporal, { workflowId: run.id }, state) : [];
    for (const undo of undos) console.error(failedUndo(undo));
    if (error.stage !== undefined) console.error(`See each attempt with: restage show ${id}`);
    return EXIT.runFailed;
  }
}
