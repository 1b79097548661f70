import { connect, type Run, StageError } from "../../client/index.js";
import { EXIT } from "../exit-codes.js";
import { ownFrames } from "../own-frames.js";
import { oneLine, plainJson, plainText } from "../terminal/plain-text.js";
import { stageReport } from "../terminal/report.js";
import { withLastRounds } from "../terminal/rounds.js";
import { colorsFor, counted, duration, failedUndo, tokens } from "../terminal/wording.js";

const MAX_ROUNDS_SHOWN = 20;

interface Ending {
  output?: unknown;
  error?: { stage?: string; code: string; message: string; stack: string[] };
}

export async function show(runId: string, { json }: { json?: boolean }): Promise<number> {
  await using client = await connect();
  const run = client.get(runId);
  const { status, view } = await run.view();
  const ending = status.state === "running" ? {} : await endingOf(run);

  if (json) {
    const attempts = [...view.values()].flatMap(({ id, attempts }) =>
      attempts.map((each) => ({ stageId: id, ...each })),
    );
    console.log(plainJson({ ...status, ...ending, attempts }, 2));
    return EXIT.ok;
  }

  const colors = colorsFor(process.stdout);
  const now = status.closedAt ?? Date.now();
  const pipeline = status.version === undefined ? status.pipeline : `${status.pipeline}@${status.version}`;
  const facts = [pipeline, status.state, duration(now - status.startedAt), tokens(status.usage)];
  console.log(`${colors.bold(oneLine(status.id))}  ${oneLine(facts.join(" · "))}`);
  const tags = Object.entries(status.tags).map(([name, value]) => `${name}=${value}`);
  console.log(tags.length > 0 ? `${oneLine(`Tags: ${tags.join(", ")}`)}\n` : "");
  const stages = withLastRounds(view, MAX_ROUNDS_SHOWN);
  for (const stage of stages) console.log(stageReport(run.id, stage, now, colors));
  if (stages.length < view.size) {
    const hidden = counted(view.size - stages.length, "stage");
    console.log(
      colors.dim(`Left out: ${hidden} before a loop's last ${MAX_ROUNDS_SHOWN} rounds. --json has every attempt.`),
    );
  }
  if (status.failedUndos) console.log(`\n${colors.red(status.failedUndos.map(failedUndo).join("\n"))}`);
  if (status.problem) console.log(`\n${colors.red(plainText(status.problem))}`);
  if (ending.error) console.log(`\n${colors.red(plainText([ending.error.message, ...ending.error.stack].join("\n")))}`);
  if ("output" in ending) console.log(`\n${colors.bold("Output")}\n${plainJson(ending.output, 2)}`);
  return EXIT.ok;
}

async function endingOf(run: Run): Promise<Ending> {
  try {
    return { output: (await run.result()).output };
  } catch (error) {
    if (!StageError.is(error)) throw error;
    return { error: { stage: error.stage, code: error.code, message: error.message, stack: ownFrames(error.cause) } };
  }
}
