import { connect, type Run, StageError } from "../../client/index.js";
import { EXIT } from "../exit-codes.js";
import { ownFrames } from "../own-frames.js";
import { oneLine, plainJson, plainText } from "../terminal/plain-text.js";
import { stageReport } from "../terminal/report.js";
import { colorsFor, duration, tokens } from "../terminal/wording.js";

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
  console.log(`${colors.bold(oneLine(status.id))}  ${oneLine(facts.join(" · "))}\n`);
  for (const stage of view.values()) console.log(stageReport(run.id, stage, now, colors));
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
