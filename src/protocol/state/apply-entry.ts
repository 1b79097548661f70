import type { PipelineEvent } from "../events.js";
import type { EndedFact, Entry, Fact, FailedFact, Report, Sender } from "../facts.js";
import { requiredStages } from "../plan.js";
import { stageOfStep } from "../steps.js";
import { abandonResponse, applyLateFact, applyModelFact, applyModelFailure, dropRequest } from "./apply-model-fact.js";
import { type Emit, newStageState, type RunState, type Scene, type StageState, stepState } from "./run-state.js";
import { outputIsLost } from "./schedule.js";

type Emitters = (stage: StageState) => Emit;

/**
 * The one reducer: it changes `run` and returns the events that `entry` amounts to.
 *
 * Within a workflow task the workflow is handed signals before results, while history keeps them in the order
 * they came. So nothing here depends on the order of entries of different stages, and a stage starts only
 * when history says that it did.
 */
export function applyEntry(run: RunState, entry: Entry, at: number): PipelineEvent[] {
  const events: PipelineEvent[] = [];
  const emitter: Emitters = (stage) => (event) => events.push({ ...event, at, stageId: stage.plan.id });
  const begin = (pipelineVersion: string) =>
    events.push({ kind: "pipeline:start", at, pipelineId: run.pipeline, pipelineVersion });

  switch (entry.type) {
    case "planned":
      run.plan = entry.plan;
      run.parsed = entry.parsed;
      for (const plan of entry.plan.stages) {
        const stage = newStageState(plan);
        run.stages.set(plan.id, stage);
        run.dependants.set(plan.id, []);
        for (const need of requiredStages(Object.values(plan.needs))) run.dependants.get(need)?.push(stage);
      }
      begin(entry.plan.version);
      break;
    case "scheduled": {
      const step = stepState(run, entry.step);
      step.scheduled = true;
      for (const report of [{ step: entry.step, facts: [] }, ...step.held.splice(0)]) applyReport(run, report, emitter);
      break;
    }
    case "report":
      applyReport(run, entry.report, emitter);
      break;
    case "cancelling":
      run.cancelling = true;
      for (const stage of run.stages.values()) abandonResponse(run, stage);
      break;
    case "closed": {
      if (!run.plan) begin("");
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
  const scene: Scene = { run, stage, step, report, emit: emitter(stage) };
  startStage(stage, scene.emit);
  const standing = report.from ? admit(scene, report.from) : "current";
  if (standing === "repeated") return;
  for (const fact of report.facts) {
    if (standing === "current" && !stage.ended) applyFact(scene, fact, emitter);
    else if (fact.type === "saved" || fact.type === "created") applyLateFact(scene, fact);
  }
}

/** Fencing: a signal counts only if no newer execution of its step has been heard from. */
function admit({ step, stage }: Scene, from: Sender): "current" | "replaced" | "repeated" {
  const { owner } = step;
  if (step.pastRuns.includes(from.runId)) return "replaced";
  if (owner?.runId === from.runId) {
    if (from.attempt < owner.attempt) return "replaced";
    if (from.attempt === owner.attempt && from.sequence <= owner.sequence) return "repeated";
  } else if (owner) {
    // Someone reset the run to give it a fresh chance. Only a response that can still be read carries over.
    step.pastRuns.push(owner.runId);
    Object.assign(step, { failures: 0, billed: 0 });
    if (!stage.call.open) Object.assign(stage.call, { fallbacks: 0, feedback: undefined });
  }
  step.owner = from;
  return "current";
}

function applyFact(scene: Scene, fact: Fact, emitter: Emitters): void {
  const { run, stage, emit } = scene;
  switch (fact.type) {
    case "failed":
      applyFailure(scene, fact);
      break;
    case "ended":
      endStage(run, stage, fact, emitter);
      break;
    case "tool-result":
      emit({
        kind: "stage:tool-result",
        callId: fact.callId,
        tool: fact.tool,
        result: fact.result,
        isError: fact.isError,
      });
      break;
    case "items":
      stage.items = stage.items.slice(0, fact.offset).concat(fact.items);
      break;
    case "progress":
      emit({ kind: "stage:progress", done: fact.done, failed: fact.failed, total: fact.total });
      break;
    case "asked":
      run.waiting.set(fact.approvalId, { stage: stage.plan.id, question: fact.question });
      emit({ kind: "stage:approval-requested", approvalId: fact.approvalId, question: fact.question });
      break;
    case "judged": {
      const { type: _, ...verdict } = fact;
      if (verdict.outcome !== "invalid") run.waiting.delete(verdict.approvalId);
      emit({ kind: "stage:approval-answered", ...verdict });
      break;
    }
    case "warning":
      emit({ kind: "stage:warning", code: fact.code, message: fact.message });
      break;
    default:
      applyModelFact(scene, fact);
  }
}

function applyFailure(scene: Scene, fact: FailedFact): void {
  const { stage, step, emit } = scene;
  const attempt = ++step.failures;
  if (fact.billed) step.billed++;
  if (step.toolCall) {
    const { id: callId, name: tool } = step.toolCall;
    if (fact.next !== "stop") emit({ kind: "stage:tool-retry", callId, tool, attempt, reason: fact.code });
  } else if (stage.plan.kind === "llm") applyModelFailure(scene, fact);
  else if (fact.next !== "stop") emit({ kind: "stage:retry", attempt: stage.report.attempts++, reason: fact.code });
}

function startStage(stage: StageState, emit: Emit): void {
  if (stage.report.status !== "pending") return;
  stage.report.status = "running";
  if (stage.plan.kind !== "llm") stage.report.attempts = 1;
  emit({ kind: "stage:start" });
}

function endStage(run: RunState, stage: StageState, fact: EndedFact, emitter: Emitters): void {
  if (stage.ended) return;
  const emit = emitter(stage);
  const { report } = stage;
  const { status, error, usage, reused } = fact;
  startStage(stage, emit);
  dropRequest(run, stage);
  stage.ended = fact;
  stage.items = [];
  Object.assign(report, { status }, usage && { usage }, reused && { ...reused, reused: true });
  if (status === "skipped" || reused) report.attempts = 0;
  for (const [id, approval] of run.waiting) if (approval.stage === stage.plan.id) run.waiting.delete(id);

  if (reused) emit({ kind: "stage:reused" });
  if (error) {
    report.error = error;
    emit({ kind: "stage:error", code: error.code, message: error.message });
  }
  emit({ kind: "stage:end", status, ...(report.usage && { tokenUsage: report.usage }) });
  if (status === "completed") return;
  for (const dependant of run.dependants.get(stage.plan.id) ?? []) {
    endStage(run, dependant, { type: "ended", status: "skipped" }, emitter);
  }
}
