import type { PipelineEvent } from "../events.js";
import type { Entry, Fact, FailedFact, Report, Sender } from "../facts.js";
import { isUndoStep, stageOfStep } from "../steps.js";
import { sumUsage } from "../usage.js";
import { RATE_LIMIT_WARNING } from "../wire.js";
import { applyIntent, applyLateFact, applyModelFact, applyModelFailure, cancelResponse } from "./apply-model-fact.js";
import { applyUndoReport, noteUndo } from "./apply-undo.js";
import { trackApprovals } from "./approvals.js";
import { countingStages, isBranch } from "./edges.js";
import { type FactContext, newStageState, type RunState, stepState } from "./run-state.js";
import { outputIsLost } from "./schedule.js";
import { type Emitters, endStage, startStage } from "./stage-lifecycle.js";
import { childField } from "./tool-rounds.js";

/**
 * The one reducer: it changes `run` and returns the events that `entry` amounts to.
 *
 * Within a workflow task the workflow is handed signals before results, while history keeps them in the order
 * they came. So nothing here depends on the order of entries of different stages, and a stage starts only
 * when history says that it did.
 */
export function applyEntry(run: RunState, entry: Entry, at: number): PipelineEvent[] {
  const events: PipelineEvent[] = [];
  const emitter: Emitters = (stage, path) => (fields) => {
    const event = { ...fields, at, stageId: path ?? stage.plan.id };
    trackApprovals(run.waiting, event);
    events.push(event);
  };
  const begin = (pipelineVersion: string) =>
    events.push({ kind: "pipeline:start", at, pipelineId: run.pipeline, pipelineVersion });

  switch (entry.type) {
    case "planned": {
      const { type: _, ...planned } = entry;
      Object.assign(run, planned);
      for (const plan of entry.plan.stages) {
        const stage = newStageState(plan);
        run.stages.set(plan.id, stage);
        run.dependants.set(plan.id, []);
        const needs = Object.values(plan.needs);
        for (const need of countingStages(needs)) run.dependants.get(need)?.push(stage);
        if (needs.some(isBranch)) run.branching.push(stage);
      }
      begin(entry.plan.version);
      for (const stage of run.stages.values()) {
        const value = stage.plan.kind === "task" ? stage.plan.constant : undefined;
        if (value !== undefined) endStage(run, stage, { type: "ended", status: "completed", value }, emitter);
      }
      break;
    }
    case "scheduled": {
      const step = stepState(run, entry.step);
      if (isUndoStep(entry.step)) run.undoing.add(entry.step);
      step.scheduled = true;
      step.resting = false;
      for (const report of [{ step: entry.step, facts: [] }, ...step.held.splice(0)]) applyReport(run, report, emitter);
      break;
    }
    case "report":
      if (entry.report.from) run.signals++;
      applyReport(run, entry.report, emitter);
      break;
    case "event":
      run.sentEvents.push(entry.event);
      break;
    case "handed-over":
      for (const undo of entry.undos) if (undo.outcome) noteUndo(run, undo);
      break;
    case "cancelling":
      run.cancelling = true;
      for (const stage of run.stages.values()) cancelResponse(run, stage);
      break;
    case "closed": {
      if (!run.plan) begin("");
      run.closed = entry.completed ? "completed" : "failed";
      const present = entry.completed && !outputIsLost(run);
      for (const stage of run.stages.values()) {
        const status = stage.report.status === "running" ? "failed" : "skipped";
        endStage(run, stage, { type: "ended", status }, emitter);
      }
      const status = entry.completed ? "completed" : "failed";
      events.push({ kind: "pipeline:end", at, status, output: present ? "present" : "null" });
    }
  }
  return events;
}

function applyReport(run: RunState, report: Report, emitter: Emitters): void {
  const step = stepState(run, report.step);
  if (report.from && !step.scheduled) {
    step.held.push(report);
    return;
  }
  const stage = run.stages.get(stageOfStep(report.step));
  if (!stage) return;
  const context: FactContext = { run, stage, step, report, emit: emitter(stage) };
  startStage(stage, context.emit);
  const standing = report.from ? fence(context, report.from) : "current";
  if (standing === "repeated") return;
  if (standing === "current" && report.from) Object.assign(step, { resting: false, inLine: false });
  if (isUndoStep(report.step)) {
    if (standing === "current") applyUndoReport(context, emitter);
    return;
  }
  for (const fact of report.facts) {
    if (standing === "current" && !stage.ended) applyFact(context, fact, emitter);
    else if (
      fact.type === "requested" ||
      fact.type === "saved" ||
      fact.type === "created" ||
      fact.type === "awaiting-id"
    ) {
      applyLateFact(context, fact);
    }
  }
}

/** A signal counts only if no newer execution of its step has been heard from. */
function fence({ step, stage }: FactContext, from: Sender): "current" | "replaced" | "repeated" {
  const { owner } = step;
  if (step.pastRuns.includes(from.runId)) return "replaced";
  if (owner?.runId === from.runId) {
    if (from.attempt < owner.attempt) return "replaced";
    if (from.attempt === owner.attempt && from.sequence <= owner.sequence) return "repeated";
  } else if (owner) {
    // Someone reset the run to give it a fresh chance. Only a response that can still be read carries over.
    step.pastRuns.push(owner.runId);
    Object.assign(step, { failures: 0, billed: 0 });
    if (stage.call.phase.name === "idle") Object.assign(stage.call, { givenUp: [], feedback: undefined });
  }
  step.owner = from;
  return "current";
}

function applyFact(context: FactContext, fact: Fact, emitter: Emitters): void {
  const { run, stage, step, emit } = context;
  switch (fact.type) {
    case "failed":
      applyFailure(context, fact);
      break;
    case "intent":
      applyIntent(context, fact);
      break;
    case "ended":
      endStage(run, stage, fact, emitter);
      break;
    case "tool-result": {
      const { callId, tool, result, isError } = fact;
      step.toolResult = fact;
      emit({
        kind: "stage:tool-result",
        callId,
        tool,
        result,
        isError,
        ...childField(context.report.step, step.toolCall),
      });
      break;
    }
    case "child-usage":
      stage.report.usage = sumUsage([stage.report.usage, fact.usage]);
      break;
    case "items":
      stage.rounds++;
      stage.items = stage.items.slice(0, fact.offset).concat(fact.items);
      stage.itemKeys = stage.itemKeys.slice(0, fact.offset).concat(fact.keys ?? []);
      break;
    case "progress":
      emit({ kind: "stage:progress", done: fact.done, failed: fact.failed, total: fact.total });
      break;
    case "asked":
      if (stage.firstApprovalId === undefined) stage.firstApprovalId = fact.askedBefore ? null : fact.approvalId;
      if (stage.plan.kind === "approval") stage.basis.question = fact.question;
      emit({ kind: "stage:approval-requested", approvalId: fact.approvalId, question: fact.question });
      break;
    case "judged": {
      const { type: _, approvalId, ...verdict } = fact;
      emit(
        stage.plan.kind === "event"
          ? { kind: "stage:event-judged", ...verdict }
          : { kind: "stage:approval-answered", approvalId, ...verdict },
      );
      break;
    }
    case "awaited":
      emit({ kind: "stage:event-awaited" });
      break;
    case "sleeping":
      stage.sleepsUntil = fact.until;
      emit({ kind: "stage:sleep", until: fact.until });
      break;
    case "undo":
      break;
    case "warning":
      if (fact.code === "waiting_for_worker" && !context.report.from) step.resting = true;
      if (fact.code === RATE_LIMIT_WARNING && stage.plan.kind === "llm") step.inLine = true;
      emit({ kind: "stage:warning", code: fact.code, message: fact.message });
      break;
    default:
      applyModelFact(context, fact);
  }
}

function applyFailure(context: FactContext, fact: FailedFact): void {
  const { stage, step, emit } = context;
  const attempt = fact.backInLine ? step.failures : ++step.failures;
  if (fact.billed) step.billed++;
  step.resting = fact.next !== "resume";
  if (!step.toolCall) stage.threwStageError = fact.next === "stop" && fact.isStageError;
  if (step.toolCall) {
    const { id: callId, name: tool } = step.toolCall;
    if (fact.next !== "stop") emit({ kind: "stage:tool-retry", callId, tool, attempt, reason: fact.code });
  } else if (stage.plan.kind === "llm") applyModelFailure(context, fact);
  else if (fact.next !== "stop") emit({ kind: "stage:retry", attempt: stage.report.attempts++, reason: fact.code });
}
