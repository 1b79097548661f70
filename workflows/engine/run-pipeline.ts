import {
  allHandlersFinished,
  CancellationScope,
  condition,
  defineQuery,
  setDefaultSignalHandler,
  setHandler,
} from "@temporalio/workflow";
import { jsonBytes } from "../../src/protocol/json.js";
import { FORMAT, type Plan } from "../../src/protocol/plan.js";
import type { RunResult } from "../../src/protocol/result.js";
import { sourcesByStage } from "../../src/protocol/reuse.js";
import type { StageState } from "../../src/protocol/state/run-state.js";
import { outputIsLost, readyStages } from "../../src/protocol/state/schedule.js";
import type { StepInput, StepMemory } from "../../src/protocol/steps.js";
import { isReport, isReportSignal, QUERY, type RunOptions } from "../../src/protocol/wire.js";
import { dispatchStage } from "../stages/index.js";
import { conclude, fail } from "./conclude.js";
import { endedBy, toStepFailure } from "./failures.js";
import { Inbox } from "./inbox.js";
import { OrphanCanceller } from "./orphans.js";
import { planRun } from "./planning.js";
import { publishTags } from "./publish-tags.js";
import { type Sized, sized, WorkflowRun } from "./run.js";

/** A run from its plan to its result. */
export async function runPipeline(input: unknown, options: RunOptions): Promise<RunResult> {
  const run = new WorkflowRun(options);
  const inbox = new Inbox(run);
  const orphans = new OrphanCanceller(run);
  setDefaultSignalHandler((name, report) => {
    if (isReportSignal(name) && isReport(report)) run.apply({ type: "report", report });
  });
  setHandler(defineQuery<StepMemory | null, [string, number]>(QUERY.memory), (step, attempt) =>
    run.awaits(step, attempt) ? run.memory(step) : null,
  );
  setHandler(defineQuery<StepInput | undefined, [string]>(QUERY.input), (step) => run.inFlight.get(step)?.input);
  setHandler(defineQuery<unknown, [string]>(QUERY.resultToUndo), (step) => run.inFlight.get(step)?.resultToUndo);
  CancellationScope.current().cancelRequested.catch(() => run.apply({ type: "cancelling" }));

  const planned = await planRun(input, options);
  const { plan, lineage, sources = options.sources ?? [] } = planned;
  // A plain error fails the workflow task and not the run, which then waits for a worker that knows the format.
  if (plan.format > FORMAT) throw new Error(`This run has format ${plan.format}, of a newer Restage. Upgrade.`);
  run.apply({ type: "planned", plan, lineage, sources: planned.sources, tags: planned.tags });
  publishTags(planned);
  if (planned.error) throw fail(run, { failure: planned.error });
  run.mail.open(planned);
  await run.gate.take(jsonBytes(planned));
  run.payloadLimit = planned.payloadLimit;
  run.values.set(undefined, sized(planned.parsed ? planned.parsed.input : input));
  run.sourcesOf = sourcesByStage(plan, sources);

  void CancellationScope.nonCancellable(() => orphans.watch());
  await runStages(run, inbox);

  const output = outputIsLost(run.state) ? sized(null) : outputOf(run, plan);
  await run.gate.take(Math.min(output.bytes, run.payloadLimit));
  await CancellationScope.nonCancellable(() => condition(() => orphans.idle && allHandlersFinished()));
  return conclude(run, output);
}

async function runStages(run: WorkflowRun, inbox: Inbox): Promise<void> {
  const launched = new Map<string, Promise<void>>();
  const launchReady = (): void => {
    for (const stage of run.halted ? [] : readyStages(run.state)) {
      if (!launched.has(stage.plan.id)) launched.set(stage.plan.id, runStage(run, inbox, stage).then(launchReady));
    }
  };
  launchReady();
  // The iterator also visits the stages that are launched meanwhile.
  for (const stage of launched.values()) await stage;
}

async function runStage(run: WorkflowRun, inbox: Inbox, stage: StageState): Promise<void> {
  const { id } = stage.plan;
  try {
    await dispatchStage(run, inbox, stage);
  } catch (error) {
    const { failure, facts, cause } = toStepFailure(error);
    run.causes.set(id, cause);
    await run.record(id, [...facts, endedBy(failure)]);
  }
}

function outputOf(run: WorkflowRun, { output }: Plan): Sized<unknown> {
  return "record" in output ? run.gather(output.record) : (run.valueAt(output.one) ?? sized(null));
}
