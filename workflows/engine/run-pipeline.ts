import {
  ApplicationFailure,
  allHandlersFinished,
  CancellationScope,
  CancelledFailure,
  condition,
  defineQuery,
  setDefaultSignalHandler,
  setHandler,
} from "@temporalio/workflow";
import { jsonBytes } from "../../src/protocol/json.js";
import { tooLargeMessage } from "../../src/protocol/limits.js";
import { FORMAT, type Plan } from "../../src/protocol/plan.js";
import { describeFailure, type Failure, type RunFailure, type RunResult } from "../../src/protocol/result.js";
import { sourcesByStage } from "../../src/protocol/reuse.js";
import { reportsWithin } from "../../src/protocol/state/reasoning-and-citations.js";
import { type StageState, summarise } from "../../src/protocol/state/run-state.js";
import { culprit, outputIsLost, readyStages } from "../../src/protocol/state/schedule.js";
import type { StepInput, StepMemory } from "../../src/protocol/steps.js";
import { wellFormed } from "../../src/protocol/text.js";
import { isReport, isReportSignal, QUERY, type RunOptions } from "../../src/protocol/wire.js";
import { dispatchStage } from "../stages/index.js";
import { endedBy, toStepFailure } from "./failures.js";
import { HALT_FAILURE } from "./halt.js";
import { Inbox } from "./inbox.js";
import { OrphanCanceller } from "./orphans.js";
import { planRun } from "./planning.js";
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
  CancellationScope.current().cancelRequested.catch(() => run.apply({ type: "cancelling" }));

  const planned = await planRun(input, options);
  const { plan, lineage, sources = options.sources ?? [] } = planned;
  // A plain error fails the workflow task and not the run, which then waits for a worker that knows the format.
  if (plan.format > FORMAT) throw new Error(`This run has format ${plan.format}, of a newer Restage. Upgrade.`);
  run.apply({ type: "planned", plan, lineage });
  if (planned.error) throw fail(run, planned.error);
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
    // A stage that passes on the failure of an optional need leaves the blame with that need.
    const blamed = facts.findLast((fact) => fact.type === "failed")?.stage;
    const passedOn = blamed !== undefined && run.state.stages.get(blamed)?.ended?.error;
    await run.record(id, [...facts, endedBy(passedOn ? { ...failure, stage: blamed } : failure)]);
  }
}

function outputOf(run: WorkflowRun, { output }: Plan): Sized<unknown> {
  return "record" in output ? run.gather(output.record) : (run.values.get(output.one.stage) ?? sized(null));
}

function conclude(run: WorkflowRun, output: Sized<unknown>): RunResult {
  if (run.state.cancelling) {
    run.apply({ type: "closed", completed: false });
    throw new CancelledFailure("The run was cancelled.");
  }
  const first = culprit(run.state);
  const blamed = run.state.stages.get(first?.ended?.error?.stage ?? "");
  const failed = blamed?.ended?.error ? blamed : first;
  if (failed?.ended?.error) {
    const { error } = failed.ended;
    const stage = error.stage ?? failed.plan.id;
    throw fail(run, { ...error, stage }, error.stage ? 0 : failed.report.attempts, run.causes.get(failed.plan.id));
  }
  // An output that lacks what a halt left undone is no result.
  const isUndone = ({ ended }: StageState): boolean => !ended || ended.halted === true;
  if (run.haltedByParent && [...run.state.stages.values()].some(isUndone)) throw fail(run, HALT_FAILURE);
  const bytes = output.bytes + jsonBytes(summaryWithin(run, 0));
  if (bytes > run.payloadLimit) {
    throw fail(run, { code: "payload_too_large", message: tooLargeMessage("its output", bytes, run.payloadLimit) });
  }
  run.apply({ type: "closed", completed: true });
  return { output: output.value, ...summaryWithin(run, run.payloadLimit - output.bytes) };
}

/** A child's result is stored in its parent's history, which has no use for reasoning and citations. */
function summaryWithin(run: WorkflowRun, room: number): Omit<RunResult, "output"> {
  const summary = summarise(run.state);
  return { ...summary, stages: reportsWithin(summary.stages, run.options.child ? 0 : room) };
}

function fail(
  run: WorkflowRun,
  failure: Failure & { stage?: string },
  attempts = 0,
  cause?: Error,
): ApplicationFailure {
  run.apply({ type: "closed", completed: false });
  const details: RunFailure = { ...failure, ...summaryWithin(run, run.payloadLimit / 2) };
  const message = wellFormed(describeFailure(failure, attempts));
  return ApplicationFailure.create({
    message,
    type: wellFormed(failure.code),
    nonRetryable: true,
    details: [details],
    cause,
  });
}
