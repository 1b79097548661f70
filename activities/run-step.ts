import { Context } from "@temporalio/activity";
import type { StageDefinition } from "../src/pipeline/definition.js";
import type { Policy } from "../src/pipeline/policy.js";
import type { PlannedToolCall, Report } from "../src/protocol/facts.js";
import { isOfBatch } from "../src/protocol/identity.js";
import { jsonBytes } from "../src/protocol/json.js";
import { MAX_LOCAL_BYTES, VERSION_PATIENCE_MS } from "../src/protocol/limits.js";
import { FORMAT, shapeConflict, shapeOf } from "../src/protocol/plan.js";
import { type StepArgs, stageOfStep } from "../src/protocol/steps.js";
import { reportSignal } from "../src/protocol/wire.js";
import type { Catalogue } from "./catalogue.js";
import { Execution } from "./execution/execution.js";
import { callRun, runOf } from "./execution/outbox.js";
import { madeUpFailure } from "./execution/refusals.js";
import { justBeganWaiting, Requeue, requeueStreak } from "./execution/requeue.js";
import { settleFailure } from "./execution/settle-failure.js";
import { isInLine } from "./execution/time-in-line.js";
import { ModelQueueFull } from "./model-call/model-queue.js";
import { NoPlaceInLine } from "./rate-limits/line.js";
import { refuseUndoneWork } from "./reuse/undone-work.js";
import { attemptStep } from "./stages/index.js";
import { countFact, traceStep } from "./telemetry.js";
import type { WorkerState } from "./worker-state.js";

/** The activity behind every stage, model round and tool call. */
export async function runStep(worker: WorkerState, args: StepArgs): Promise<Report> {
  const context = Context.current();
  if (typeof args?.step !== "string") throw new Error(`This worker has no activity "${context.info.activityType}".`);
  const found = findCode(worker.catalogue, args, context.info.taskQueue);
  const escalate: Report = { step: args.step, facts: [], escalate: { delayMs: 0 } };
  if (typeof found === "string") return context.info.isLocal ? escalate : waitForOtherWorker(context, args, found);

  const { stage, policy } = found;
  const execution = new Execution(context, args, {
    policy,
    load: worker.heartbeats,
    queries: worker.queries,
    onFact: (fact) => countFact(context, args, fact),
  });
  return traceStep(context, args, async () => {
    try {
      // Checked first, so that waiting adds no signal to history.
      if (isInLine(context)) {
        if (worker.modelQueue.isFull && requeueStreak(context, ModelQueueFull.code).count > 0)
          throw new ModelQueueFull();
        if (requeueStreak(context, NoPlaceInLine.code).count > 0)
          worker.lines.refuseIfFull(isOfBatch(runOf(context).workflowId));
      }
      if (args.madeUp && !worker.simulated) throw madeUpFailure();
      await refuseUndoneWork(worker, execution);
      const facts = await attemptStep(worker, execution, stage);
      if (!facts || (context.info.isLocal && jsonBytes(facts) > MAX_LOCAL_BYTES)) return escalate;
      return { step: args.step, facts: await execution.outbox.drain(...facts) };
    } catch (error) {
      return await settleFailure(execution, error);
    } finally {
      execution.close();
    }
  });
}

/** The code for a step, or the reason why this worker has none that fits the run's plan. */
function findCode(
  catalogue: Catalogue,
  { format = 1, pipeline: id, version, step, shape, toolCall, undo }: StepArgs,
  taskQueue: string,
): { stage: StageDefinition; policy: Policy } | string {
  if (format > FORMAT) return `the run has format ${format}, of a newer Restage. Upgrade the workers.`;
  const what = `"${id}" version ${version}`;
  const stageId = undo?.stage ?? stageOfStep(step);
  const part = toolCall ? `tool "${toolCall.name}"` : `${undo ? "an undo for " : ""}stage "${stageId}"`;
  const pipeline = catalogue.find(id, version);
  if (!pipeline) return catalogue.explainMissing(`${what} with ${part}`, taskQueue);

  const advice = "Put it back and give the change a new version, or cancel the run and rerun it.";
  const stage = pipeline.stages.get(stageId);
  const policy = toolCall ? policyOfCall(stage, toolCall) : stage?.policy;
  const planned = pipeline.plan.stages.find((each) => each.id === stage?.id);
  const lacksUndo = undo && !(stage?.kind === "task" && stage.undo);
  if (!stage || !policy || !planned || lacksUndo)
    return `${what} had ${part} when this run began, and has it no longer. ${advice}`;
  const conflict = shape && shapeConflict(shape, shapeOf(planned));
  return conflict
    ? `${what} has changed since this run began: stage "${stage.id}" ${conflict}. ${advice}`
    : { stage, policy };
}

function policyOfCall(stage: StageDefinition | undefined, { name, mcp }: PlannedToolCall): Policy | undefined {
  if (stage?.kind !== "llm") return undefined;
  if (mcp) return stage.mcpServers.get(mcp.server)?.policyOf(mcp.tool);
  return stage.tools.find((tool) => tool.name === name)?.policy;
}

async function waitForOtherWorker(context: Context, { step }: StepArgs, message: string): Promise<never> {
  const code = "unknown_pipeline";
  if (justBeganWaiting(context, code)) {
    context.log.warn(`A run is waiting: ${message}`);
    const report: Report = { step, facts: [{ type: "warning", code: "waiting_for_worker", message }] };
    await callRun(context, (run) => run.signal(reportSignal(report), report)).catch(() => undefined);
  }
  throw new Requeue(code, message, { patienceMs: VERSION_PATIENCE_MS });
}
