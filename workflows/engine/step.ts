import {
  type ActivityOptions,
  CancellationScope,
  condition,
  scheduleActivity,
  scheduleLocalActivity,
  sleep,
  workflowInfo,
} from "@temporalio/workflow";
import type { Report } from "../../src/protocol/facts.js";
import { stageIdentity } from "../../src/protocol/identity.js";
import { jsonBytes } from "../../src/protocol/json.js";
import {
  MAX_LOCAL_BYTES,
  OUT_OF_SIGNALS,
  TIME_IN_LINE_MS,
  TIMEOUT_SLACK_MS,
  tooLargeMessage,
} from "../../src/protocol/limits.js";
import { type StagePlan, shapeOf, type Timing } from "../../src/protocol/plan.js";
import type { Failure } from "../../src/protocol/result.js";
import { isFormat1 } from "../../src/protocol/state/run-state.js";
import type { StepArgs, StepInput } from "../../src/protocol/steps.js";
import { clip } from "../../src/protocol/text.js";
import type { OpenUndo } from "../../src/protocol/undo.js";
import { undoActivity } from "../../src/protocol/wire.js";
import { StepFailure, toStepFailure } from "./failures.js";
import { HALT_FAILURE } from "./halt.js";
import { type Sized, sized, type WorkflowRun } from "./run.js";
import { type CarriedInput, carriedInput, INLINE_BYTES } from "./step-input.js";

const DEFAULT_LIVE_MS = 100;

export interface Step extends Pick<StepArgs, "toolCall" | "answer" | "round"> {
  id: string;
  stage: StagePlan;
  /** Default: the stage's. */
  timing?: Timing;
  summary?: string;
  local?: boolean;
  input: Sized<StepInput>;
}

/** Runs one activity and applies what it reports. It throws if the activity fails for good, or the run has halted. */
export async function runStep(run: WorkflowRun, step: Step): Promise<Report> {
  const format1 = isFormat1(run.state);
  refuseToStart(run, step);
  if (step.local) {
    const report = await runLocally(run, step);
    run.apply({ type: "report", report });
    if (!report.escalate) return report;
    const { delayMs } = report.escalate;
    if (delayMs > 0) await (format1 ? sleep(delayMs) : condition(() => run.halted, delayMs));
  }

  const carried = carriedInput(run, step.stage, step.input);
  const extras = jsonBytes(step.toolCall ?? step.answer) + (format1 ? 0 : jsonBytes(step.stage.needs));
  const tagBytes = run.state.tags ? jsonBytes(run.state.tags) : 0;
  await run.gate.take(1_000 + carried.bytes + extras + tagBytes);
  if (run.halted) throw new StepFailure(HALT_FAILURE);
  const scope = format1 ? undefined : new CancellationScope();
  const schedule = (): Promise<Report> =>
    scheduleActivity(
      activityType(step),
      [argsOf(run, step, carried.value)],
      activityOptions(step.id, timingOf(step), step.summary),
    );
  run.apply({ type: "scheduled", step: step.id });
  run.inFlight.set(step.id, { input: step.input.value, scope });
  try {
    const report = await (scope ? scope.run(schedule) : schedule());
    run.apply({ type: "report", report });
    return report;
  } catch (error) {
    const cancelledByHalt = run.halted && !run.state.cancelling && toStepFailure(error).failure.code === "cancelled";
    throw cancelledByHalt ? new StepFailure(HALT_FAILURE) : error;
  } finally {
    run.inFlight.delete(step.id);
  }
}

/** Runs the activity that undoes a stage, in a run that has halted or is cancelled. It throws if that fails for good. */
export async function runUndoStep(run: WorkflowRun, id: string, undo: OpenUndo): Promise<void> {
  const { pipeline, version, stage, work, path, identity, madeUp } = undo;
  const input = sized<StepInput>({ needs: undo.needs, reports: {}, last: undo.result });
  const args: StepArgs = {
    ...commonArgs(run, id),
    ...{ pipeline, version, identity, madeUp, undo: { stage, work, path } },
    input: input.bytes <= INLINE_BYTES ? input.value : undefined,
  };
  refuseFullHistory(0);
  await run.gate.take(jsonBytes(args));
  run.apply({ type: "scheduled", step: id });
  run.inFlight.set(id, { input: { needs: undo.needs, reports: {} }, resultToUndo: undo.result });
  try {
    const report = await scheduleActivity<Report>(
      undoActivity(stage),
      [args],
      activityOptions(id, undo.timing, clip(path, 150)),
    );
    run.apply({ type: "report", report });
  } finally {
    run.inFlight.delete(id);
  }
}

async function runLocally(run: WorkflowRun, step: Step): Promise<Report> {
  const settle = await run.gate.reserve(MAX_LOCAL_BYTES);
  let report: Report | undefined;
  try {
    report = await scheduleLocalActivity<Report>(activityType(step), [argsOf(run, step, { input: step.input.value })], {
      startToCloseTimeout: step.stage.timing.startToClose + TIMEOUT_SLACK_MS,
      retry: { maximumAttempts: 1 },
    });
    return report;
  } finally {
    settle(1_000 + jsonBytes(report));
  }
}

function refuseToStart(run: WorkflowRun, { input }: Step): void {
  if (run.halted) throw new StepFailure(HALT_FAILURE);
  if (input.bytes > run.payloadLimit) {
    const message = tooLargeMessage("what it needs", input.bytes, run.payloadLimit);
    throw new StepFailure({ code: "payload_too_large", message });
  }
  if (run.isOutOfSignals && !isFormat1(run.state)) throw new StepFailure(OUT_OF_SIGNALS);
  refuseFullHistory(0);
}

/** Past its limit Temporal terminates a run, which then cannot cancel its responses or say what went wrong. */
export function fullHistory(bytesToCome: number): Failure | undefined {
  const { historyLength, historySize } = workflowInfo();
  if (historyLength <= 48_000 && historySize + bytesToCome <= 45_000_000) return undefined;
  const message = `the run's history (${historyLength} events, ${historySize} bytes) is near Temporal's limit. Move stages into a pipelineStage, or use external storage.`;
  return { code: "history_too_large", message };
}

export function refuseFullHistory(bytesToCome: number): void {
  const failure = fullHistory(bytesToCome);
  if (failure) throw new StepFailure(failure);
}

/** A model round keeps its own `scheduleToCloseTimeout`, which leaves out its time in line. */
function timingOf({ stage, toolCall, timing = stage.timing }: Step): Timing {
  if (stage.kind !== "llm" || toolCall) return timing;
  return { ...timing, scheduleToClose: timing.scheduleToClose + TIME_IN_LINE_MS };
}

/** The Web UI shows an activity by its type. */
function activityType({ stage, toolCall }: Step): string {
  return toolCall?.name ?? stage.id;
}

function commonArgs(
  run: WorkflowRun,
  id: string,
): Pick<StepArgs, "format" | "step" | "origin" | "memory" | "trace" | "tags"> {
  const { originalExecutionRunId: origin } = workflowInfo();
  const { plan, tags } = run.state;
  return { format: plan?.format, step: id, origin, memory: run.memory(id), trace: run.options.trace, tags };
}

function argsOf(run: WorkflowRun, { id, stage, toolCall, answer, round }: Step, carried: CarriedInput): StepArgs {
  const { live } = run.options;
  const sources = toolCall || answer || round ? [] : run.sourcesOf(stage.id);
  const mayAsk = stage.kind === "approval" || (stage.kind === "llm" && Object.keys(stage.tools).length > 0);
  return {
    ...commonArgs(run, id),
    pipeline: run.state.pipeline,
    version: run.state.plan?.version ?? "",
    identity: stageIdentity(run.lineage, stage.id),
    madeUp: run.isMadeUp(stage) || undefined,
    shape: shapeOf(stage),
    address: mayAsk ? run.address : undefined,
    ...carried,
    toolCall,
    answer,
    round,
    liveMs: live === true ? DEFAULT_LIVE_MS : live || undefined,
    sources: sources.length > 0 ? sources : undefined,
  };
}

/** Temporal's attempts have no limit, as they include hand-overs. The activity ends them by failing for good. */
function activityOptions(id: string, timing: Timing, summary: string | undefined): ActivityOptions {
  return {
    activityId: id,
    summary,
    startToCloseTimeout: timing.startToClose + TIMEOUT_SLACK_MS,
    scheduleToCloseTimeout: timing.scheduleToClose,
    scheduleToStartTimeout: timing.scheduleToStart,
    heartbeatTimeout: timing.heartbeat,
    retry: timing.backoff,
    cancellationType: "WAIT_CANCELLATION_COMPLETED",
  };
}
