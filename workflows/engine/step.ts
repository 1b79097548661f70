import {
  type ActivityOptions,
  scheduleActivity,
  scheduleLocalActivity,
  sleep,
  workflowInfo,
} from "@temporalio/workflow";
import type { Report } from "../../src/protocol/facts.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_LOCAL_BYTES, TIMEOUT_SLACK_MS, tooLargeMessage } from "../../src/protocol/limits.js";
import type { Timing } from "../../src/protocol/plan.js";
import { type StepArgs, type StepInput, stageOfStep } from "../../src/protocol/steps.js";
import { StepFailure } from "./failures.js";
import type { Run, Sized } from "./run.js";

/** A larger input is not written to history: the activity asks for it. */
const INLINE_BYTES = 16_000;
const DEFAULT_LIVE_MS = 100;

export interface Step extends Pick<StepArgs, "toolCall" | "answer"> {
  id: string;
  /** The activity type, which the Web UI shows. */
  name: string;
  summary?: string;
  timing: Timing;
  local?: boolean;
  input: Sized<StepInput>;
}

/** Runs one activity and applies what it reports. It throws if the activity fails for good. */
export async function runStep(run: Run, step: Step): Promise<Report> {
  refuseOverLimits(run, step);
  if (step.local) {
    const report = await runLocally(run, step);
    run.apply({ type: "report", report });
    if (!report.escalate) return report;
    if (report.escalate.delayMs > 0) await sleep(report.escalate.delayMs);
  }

  const inline = step.input.bytes <= INLINE_BYTES;
  await run.gate.take(1_000 + (inline ? step.input.bytes : 0) + jsonBytes(step.toolCall ?? step.answer));
  run.apply({ type: "scheduled", step: step.id });
  run.inputs.set(step.id, step.input.value);
  try {
    const report = await scheduleActivity<Report>(step.name, [argsOf(run, step, inline)], activityOptions(step));
    run.apply({ type: "report", report });
    return report;
  } finally {
    run.inputs.delete(step.id);
  }
}

async function runLocally(run: Run, step: Step): Promise<Report> {
  const settle = await run.gate.reserve(MAX_LOCAL_BYTES);
  let report: Report | undefined;
  try {
    report = await scheduleLocalActivity<Report>(step.name, [argsOf(run, step, true)], {
      startToCloseTimeout: step.timing.startToClose + TIMEOUT_SLACK_MS,
      retry: { maximumAttempts: 1 },
    });
    return report;
  } finally {
    settle(1_000 + jsonBytes(report));
  }
}

function refuseOverLimits(run: Run, { input }: Step): void {
  if (input.bytes > run.payloadLimit) {
    const message = tooLargeMessage("what it needs", input.bytes, run.payloadLimit);
    throw new StepFailure({ code: "payload_too_large", message });
  }
  refuseFullHistory(0);
}

/** Past its limit Temporal terminates a run, which then cannot cancel its responses or say what went wrong. */
export function refuseFullHistory(bytesToCome: number): void {
  const { historyLength, historySize } = workflowInfo();
  if (historyLength > 48_000 || historySize + bytesToCome > 45_000_000) {
    const message = `the run's history (${historyLength} events, ${historySize} bytes) is near Temporal's limit. Move stages into a pipelineStage, or use external storage.`;
    throw new StepFailure({ code: "history_too_large", message });
  }
}

function argsOf(run: Run, { id, toolCall, answer, input }: Step, inline: boolean): StepArgs {
  const { live, trace, tokenBudget } = run.options;
  const stage = stageOfStep(id);
  const sources = id === stage ? run.sourcesOf(stage) : [];
  return {
    pipeline: run.state.pipeline,
    version: run.state.plan?.version ?? "",
    step: id,
    origin: workflowInfo().originalExecutionRunId,
    memory: run.memory(id),
    input: inline ? input.value : undefined,
    toolCall,
    answer,
    liveMs: live === true ? DEFAULT_LIVE_MS : live || undefined,
    budgeted: tokenBudget === undefined ? undefined : true,
    sources: sources.length > 0 ? sources : undefined,
    trace,
  };
}

/** Temporal's attempts have no limit, as they include hand-overs. The activity ends them by failing for good. */
function activityOptions({ id, summary, timing }: Step): ActivityOptions {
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
