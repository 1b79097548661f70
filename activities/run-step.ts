import { Context } from "@temporalio/activity";
import type { StageDefinition } from "../src/pipeline/definition.js";
import type { Policy } from "../src/pipeline/policy.js";
import type { Fact, Report } from "../src/protocol/facts.js";
import { jsonBytes } from "../src/protocol/json.js";
import { MAX_LOCAL_BYTES, VERSION_PATIENCE_MS } from "../src/protocol/limits.js";
import { type StepArgs, stageOfStep } from "../src/protocol/steps.js";
import { reportSignal } from "../src/protocol/wire.js";
import { type Limits, Setback } from "./execution/attempt-failure.js";
import { digestOfNeeds, Execution } from "./execution/execution.js";
import { callRun } from "./execution/outbox.js";
import { batonOf, crashesBefore, justBeganWaiting, passOn } from "./execution/requeue.js";
import { settleFailure } from "./execution/settle-failure.js";
import { refuseTooLarge } from "./execution/values.js";
import { LineFull } from "./model-call/model-queue.js";
import { runModelRound } from "./model-call/round.js";
import { askOrJudge, listItems, runTask, runTool, shortcut, type Work } from "./stages/index.js";
import { countFact, traceStep } from "./telemetry.js";
import type { WorkerState } from "./worker-state.js";

/** How long a stage's own code may go on after SIGTERM. Orchestrators commonly kill at 30 s. */
const DRAIN_MS = 20_000;

/** The activity behind every stage, model round and tool call. */
export async function runStep(worker: WorkerState, args: StepArgs): Promise<Report> {
  const context = Context.current();
  if (typeof args?.step !== "string") throw new Error(`This worker has no activity "${context.info.activityType}".`);
  const stage = worker.catalogue.find(args.pipeline, args.version)?.stages.get(stageOfStep(args.step));
  const policy = stage && policyOf(stage, args);
  const escalate: Report = { step: args.step, facts: [], escalate: { delayMs: 0 } };
  if (!stage || !policy) return context.info.isLocal ? escalate : passToOthers(worker, context, args);

  const execution = new Execution(context, args, worker.heartbeats, (fact) => countFact(context, args, fact));
  const limits: Limits = { retry: policy.retry };
  return traceStep(context, args, async () => {
    try {
      // Checked first, so that waiting adds no signal to history.
      if (batonOf(context).queued && worker.slots.full) throw new LineFull();
      await execution.takeOver();
      const input = await execution.input();
      if (context.info.isLocal && stage.local?.(input.needs) === false) return escalate;
      const work: Work = { worker, execution, input, digest: args.toolCall ? "" : digestOfNeeds(input) };
      const facts = await attempt(work, stage, policy, limits);
      if (context.info.isLocal && jsonBytes(facts) > MAX_LOCAL_BYTES) return escalate;
      execution.outbox.add(...facts);
      return { step: args.step, facts: await execution.outbox.drain() };
    } catch (error) {
      return await settleFailure(execution, error, limits, policy.timing);
    } finally {
      execution.close();
    }
  });
}

function policyOf(stage: StageDefinition, { toolCall }: StepArgs): Policy | undefined {
  if (!toolCall) return stage.policy;
  return stage.kind === "llm" ? stage.tools.find(({ name }) => name === toolCall.name)?.policy : undefined;
}

/** Does the step's work. For a model it also fills in `limits`, which depend on the run's needs. */
async function attempt(work: Work, stage: StageDefinition, policy: Policy, limits: Limits): Promise<Fact[]> {
  const { worker, execution } = work;
  const { toolCall } = execution.args;
  if (stage.kind === "llm" && !toolCall) {
    limits.maxBilled = stage.maxAttempts;
    const ended = await execution.race(shortcut(work, stage));
    return ended ? [ended] : runModelRound(work, stage, limits);
  }

  // Counted, so that code which kills its worker is not run for ever.
  if (crashesBefore(execution.context) > 0) {
    throw new Setback("interrupted", "its worker was lost while it ran.", { retryable: true });
  }
  execution.signal.throwIfAborted();
  execution.limitTo(policy.timing.startToClose);
  execution.onShutdownWait(DRAIN_MS);
  const facts = await execution.race(runOwnCode(work, stage));
  refuseTooLarge(facts, toolCall ? `the result of "${toolCall.name}"` : "its output", worker.payloadLimit);
  return facts;
}

async function runOwnCode(work: Work, stage: StageDefinition): Promise<Fact[]> {
  const ended = await shortcut(work, stage);
  if (ended) return [ended];
  const { toolCall } = work.execution.args;
  switch (stage.kind) {
    case "task":
      return runTask(work, stage);
    case "child":
      return listItems(work, stage);
    case "approval":
      return askOrJudge(work, stage);
    case "llm":
      return toolCall ? runTool(work, stage, toolCall) : [];
  }
}

async function passToOthers({ catalogue }: WorkerState, context: Context, args: StepArgs): Promise<never> {
  const { pipeline, version, step, toolCall } = args;
  const part = toolCall ? `tool "${toolCall.name}"` : `stage "${stageOfStep(step)}"`;
  const what = `"${pipeline}" version ${version}`;
  const message = catalogue.find(pipeline, version)
    ? `${what} had ${part} when this run began, and has it no longer. Put it back, or cancel the run and rerun it.`
    : catalogue.explainMissing(`${what} with ${part}`, context.info.taskQueue);
  if (justBeganWaiting(context)) {
    context.log.warn(`A run is waiting: ${message}`);
    const report: Report = { step, facts: [{ type: "warning", code: "waiting_for_worker", message }] };
    await callRun(context, (run) => run.signal(reportSignal(report), report));
  }
  throw passOn(context, { code: "unknown_pipeline", message, patienceMs: VERSION_PATIENCE_MS });
}
