import { fileURLToPath } from "node:url";
import OpenAI from "openai";
import { connect } from "../../client/index.js";
import { applyEvent, type RunView } from "../../client/run-view.js";
import { type Simulator, startSimulator } from "../../testing/simulator/index.js";
import { simulatorSettings } from "../../testing/simulator-settings.js";
import { startTemporal } from "../../testing/temporal-server.js";
import { EXIT } from "../exit-codes.js";
import { interruption, whenAborted } from "../interruption.js";
import { isInteractive, openDisplay } from "../terminal/display.js";
import { oneLine, plainText } from "../terminal/plain-text.js";
import { colorsFor, counted, tokens } from "../terminal/wording.js";
import { environmentFor, forkWorker, type WorkerProcess } from "../worker/worker-process.js";
import { type Finding, findingLine, isBad } from "./findings.js";
import { liveChecks } from "./live-checks.js";
import { incidentReport } from "./pipeline.js";
import { INCIDENT, scriptedReply } from "./story.js";
import { brokenPromises, crashFindings } from "./verdict.js";

const VICTIM = "postmortem";
const KILL_AFTER_CHARACTERS = 200;
const RUN_ID = "demo";
const colors = colorsFor(process.stdout);

export async function demo({ live }: { live?: boolean }): Promise<number> {
  if (live && !process.env.OPENAI_API_KEY) throw new Error("--live needs OPENAI_API_KEY.");
  const interactive = isInteractive(process.stdout);
  console.log(colors.bold("Restage: kill the worker in mid-answer, and the same answer finishes."));
  console.log(
    live
      ? "The model is real: your key pays for about eight small responses.\n"
      : "Temporal and the workers are real. The model is simulated, so no key is used.\n",
  );

  await using temporal = await startTemporal({ ui: interactive });
  await using simulator = live ? undefined : await startSimulator({ reply: scriptedReply, chunkDelayMs: 60 });
  // The client below reads its settings from the environment too.
  process.env = { ...environmentFor(temporal.address), ...(simulator && simulatorSettings(simulator)) };

  const kept = await crashAndResume(simulator);
  if (interactive) {
    console.log(`\nSee the run at ${temporal.uiUrl}/namespaces/default/workflows/${RUN_ID}\nPress Ctrl-C to stop.`);
    await whenAborted(interruption());
  }
  return kept ? EXIT.ok : EXIT.runFailed;
}

async function startWorker(): Promise<WorkerProcess> {
  const file = fileURLToPath(new URL("./pipeline.js", import.meta.url));
  const worker = forkWorker(file, { env: process.env, quiet: true });
  if (!(await worker.ready)) throw new Error("The demo's worker did not start.");
  return worker;
}

async function crashAndResume(simulator: Simulator | undefined): Promise<boolean> {
  const first = await startWorker();
  let worker = first;
  const client = await connect();
  const display = openDisplay(process.stdout);
  const view: RunView = new Map();
  try {
    const run = await client.start(incidentReport, INCIDENT, { id: RUN_ID, live: true });
    display.note(`Worker 1 (pid ${first.pid}) runs the pipeline ${incidentReport.id}.`);

    // Apart from the loop, so that the text goes on arriving while no worker is alive.
    const replaceWorker = async (): Promise<void> => {
      await first.kill();
      display.note(colors.red(`kill -9 ${first.pid}: worker 1 is dead, in the middle of the ${VICTIM}.`));
      worker = await startWorker();
      display.note(`Worker 2 (pid ${worker.pid}) is up.`);
    };
    const noWorker = new AbortController();
    let replaced: Promise<void> | undefined;
    for await (const event of run.events({ signal: noWorker.signal })) {
      applyEvent(view, event);
      display.event(RUN_ID, event);
      if (event.kind === "stage:llm-resumed") display.note(colors.green("Worker 2 picks up the same response."));
      const seen = view.get(VICTIM)?.attempts.at(-1)?.text.length ?? 0;
      if (seen >= KILL_AFTER_CHARACTERS) replaced ??= replaceWorker().catch((error) => noWorker.abort(error));
    }
    await replaced;
    display.close();
    const { output } = await run.result();
    const { kept, findings } = await report(view, output.postmortem, simulator);
    if (simulator) return kept;
    console.log(`\n${colors.bold("What Restage assumes of the provider")}`);
    const print = (found: Finding[]) => console.log(found.map((each) => findingLine(each, colors)).join("\n"));
    print(findings);
    const further = await liveChecks(client);
    print(further);
    return kept && ![...findings, ...further].some(isBad);
  } finally {
    display.close();
    await Promise.all([worker.stop(), client.close()]);
  }
}

/** Prints the bill, and whether the promise was kept. */
async function report(
  view: RunView,
  result: string,
  simulator: Simulator | undefined,
): Promise<{ kept: boolean; findings: Finding[] }> {
  const stages = [...view.values()].filter(({ attempts }) => attempts.length > 0);
  // OpenAI cannot list responses, so with no ledger every request that was sent is taken to have been billed.
  const responses = new Map(
    stages.map(({ id, attempts }) => [
      id,
      simulator
        ? simulator.ledger.filter(({ request }) => request.metadata.restage_stage === id).length
        : attempts.length,
    ]),
  );
  const begun = view.get(VICTIM)?.attempts[0]?.responseId;
  const providerText = begun ? (await new OpenAI().responses.retrieve(begun)).output_text : "";

  if (!isInteractive(process.stdout)) console.log(`\n${plainText(result)}`);
  console.log(`\n${colors.bold(simulator ? "The provider's ledger" : "Requests sent to the provider")}`);
  for (const { id, usage, attempts } of stages) {
    const ids = attempts.map(({ responseId }) => responseId).join(" ");
    const cost = `${counted(responses.get(id) ?? 0, "response")}  ${(usage ? tokens(usage) : "").padStart(12)}`;
    console.log(`  ${id.padEnd(12)}${cost}  ${colors.dim(oneLine(ids))}`);
  }

  const evidence = { view, stageId: VICTIM, result, providerText, responses };
  const broken = brokenPromises(evidence);
  const kept = "Nothing was paid for twice, and the reader saw every word once.";
  console.log(`\n${broken.length === 0 ? colors.green(kept) : colors.red(broken.join("\n"))}`);
  return { kept: broken.length === 0, findings: crashFindings(evidence) };
}
