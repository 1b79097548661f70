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
import type { Report } from "../../src/protocol/facts.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { tooLargeMessage } from "../../src/protocol/limits.js";
import type { Plan, StagePlan } from "../../src/protocol/plan.js";
import { describeFailure, type Failure, type RunFailure, type RunResult } from "../../src/protocol/result.js";
import { sourcesByStage } from "../../src/protocol/reuse.js";
import { summarise } from "../../src/protocol/state/run-state.js";
import { culprit, outputIsLost, readyStages } from "../../src/protocol/state/schedule.js";
import type { StepInput, StepMemory } from "../../src/protocol/steps.js";
import { isReportSignal, QUERY, type RunOptions } from "../../src/protocol/wire.js";
import { runChildStage } from "../stages/child.js";
import { runLlmStage } from "../stages/llm.js";
import { toStepFailure } from "./failures.js";
import { Approvals } from "./inbox.js";
import { OrphanCanceller } from "./orphans.js";
import { planRun } from "./planning.js";
import { Run, type Sized, sized } from "./run.js";
import { runStep } from "./step.js";

/** A run from its plan to its result. */
export async function runPipeline(input: unknown, options: RunOptions): Promise<RunResult> {
  const run = new Run(options);
  const approvals = new Approvals(run);
  const orphans = new OrphanCanceller(run);
  setDefaultSignalHandler((name, report) => {
    // Only Restage's activities send signals with such names.
    if (isReportSignal(name)) run.apply({ type: "report", report: report as Report });
  });
  setHandler(defineQuery<StepMemory | null, [string, number]>(QUERY.memory), (step, attempt) =>
    run.awaits(step, attempt) ? run.memory(step) : null,
  );
  setHandler(defineQuery<StepInput | undefined, [string]>(QUERY.input), (step) => run.inputs.get(step));
  CancellationScope.current().cancelRequested.catch(() => run.apply({ type: "cancelling" }));

  const planned = await planRun({ pipeline: run.state.pipeline, input, options });
  run.apply({ type: "planned", plan: planned.plan });
  if (planned.error) throw fail(run, planned.error);
  await run.gate.take(jsonBytes(planned));
  run.payloadLimit = planned.payloadLimit;
  run.values.set(undefined, sized(planned.parsed ? planned.parsed.input : input));
  run.sourcesOf = sourcesByStage(planned.plan, options.sources ?? []);

  void CancellationScope.nonCancellable(() => orphans.watch());
  await runStages(run, approvals);

  const output = outputIsLost(run.state) ? sized(null) : outputOf(run, planned.plan);
  await run.gate.take(Math.min(output.bytes, run.payloadLimit));
  await CancellationScope.nonCancellable(() => condition(() => orphans.idle && allHandlersFinished()));
  return conclude(run, output);
}

async function runStages(run: Run, approvals: Approvals): Promise<void> {
  const launched = new Map<string, Promise<void>>();
  const launchReady = (): void => {
    for (const { plan } of readyStages(run.state)) {
      if (!launched.has(plan.id)) launched.set(plan.id, runStage(run, approvals, plan).then(launchReady));
    }
  };
  launchReady();
  // The iterator also visits the stages that are launched meanwhile.
  for (const stage of launched.values()) await stage;
}

async function runStage(run: Run, approvals: Approvals, plan: StagePlan): Promise<void> {
  const { id, timing, local } = plan;
  try {
    if (plan.kind === "llm") await runLlmStage(run, approvals, plan);
    else if (plan.kind === "child") await runChildStage(run, plan);
    else if (plan.kind === "approval") await approvals.runStage(plan);
    else await runStep(run, { id, name: id, timing, local, input: run.inputOf(plan) });
  } catch (error) {
    const { failure, facts, cause } = toStepFailure(error);
    run.causes.set(id, cause);
    // A stage that passes on the failure of an optional need leaves the blame with that need.
    const blamed = facts.findLast((fact) => fact.type === "failed")?.stage;
    if (blamed !== undefined && run.state.stages.get(blamed)?.ended?.error) failure.stage = blamed;
    await run.record(id, [...facts, { type: "ended", status: "failed", error: failure }]);
  }
}

function outputOf(run: Run, { output }: Plan): Sized<unknown> {
  return "record" in output ? run.gather(output.record) : (run.values.get(output.one.stage) ?? sized(null));
}

function conclude(run: Run, output: Sized<unknown>): RunResult {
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
  const bytes = output.bytes + jsonBytes(summarise(run.state));
  if (bytes > run.payloadLimit) {
    throw fail(run, { code: "payload_too_large", message: tooLargeMessage("its output", bytes, run.payloadLimit) });
  }
  run.apply({ type: "closed", completed: true });
  return { output: output.value, ...summarise(run.state) };
}

function fail(run: Run, failure: Failure & { stage?: string }, attempts = 0, cause?: Error): ApplicationFailure {
  run.apply({ type: "closed", completed: false });
  const details: RunFailure = { ...failure, ...summarise(run.state) };
  const message = describeFailure(failure, attempts);
  return ApplicationFailure.create({ message, type: failure.code, nonRetryable: true, details: [details], cause });
}
