import {
  CancellationScope,
  patched,
  scheduleLocalActivity,
  setCurrentDetails,
  upsertMemo,
  workflowInfo,
} from "@temporalio/workflow";
import { isChunkEvent } from "../../src/protocol/chunks.js";
import type { PipelineEvent } from "../../src/protocol/events.js";
import type { Entry, Fact, Report } from "../../src/protocol/facts.js";
import type { RerunSource } from "../../src/protocol/identity.js";
import { type Lineage, newLineage, type RunAddress } from "../../src/protocol/identity.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_PAYLOAD_BYTES, MAX_SIGNALS } from "../../src/protocol/limits.js";
import type { Edge, StagePlan } from "../../src/protocol/plan.js";
import { applyEntry } from "../../src/protocol/state/apply-entry.js";
import { sourceOf } from "../../src/protocol/state/edges.js";
import { reportsWithin } from "../../src/protocol/state/reasoning-and-citations.js";
import { isFormat1, newRunState, type RunState, type StageState } from "../../src/protocol/state/run-state.js";
import { outputIsLost } from "../../src/protocol/state/schedule.js";
import { stepMemory } from "../../src/protocol/state/step-memory.js";
import { isUndoStep, type StepInput, type StepMemory } from "../../src/protocol/steps.js";
import { ACTIVITY, MEMO, type RunOptions } from "../../src/protocol/wire.js";
import { Budget } from "./budget.js";
import { Clock } from "./clock.js";
import { onHaltSignal } from "./halt.js";
import { HandedUndos } from "./handed-undos.js";
import { Mail } from "./mail.js";
import { summaryOf } from "./summary.js";
import { TaskGate } from "./task-gate.js";

/** A value and its size as a payload, which is costly to measure again. */
export interface Sized<T> {
  value: T;
  bytes: number;
}

export function sized<T>(value: T): Sized<T> {
  return { value, bytes: jsonBytes(value) };
}

/** A step whose activity has been scheduled and has not ended. */
export interface StepInFlight {
  input: StepInput;
  resultToUndo?: unknown;
  /** Cancels this activity alone. */
  scope?: CancellationScope;
}

/** What the parts of a running pipeline's workflow share. */
export class WorkflowRun {
  readonly state: RunState = newRunState(workflowInfo().workflowType);
  readonly gate = new TaskGate();
  readonly budget: Budget;
  readonly clock = new Clock();
  readonly mail = new Mail(this.gate);
  readonly handedUndos = new HandedUndos((undos) => this.apply({ type: "handed-over", undos }));
  /** The result of each completed stage. The run's input is under `undefined`. */
  readonly values = new Map<string | undefined, Sized<unknown>>();
  readonly inFlight = new Map<string, StepInFlight>();
  /** What each failed stage's own code threw. */
  readonly causes = new Map<string, Error | undefined>();
  payloadLimit = MAX_PAYLOAD_BYTES;
  sourcesOf: (stage: string) => RerunSource[] = () => [];
  /** See halt.ts. */
  halted = false;
  haltedByParent = false;
  /** The stages whose results come from the simulator's answers, directly or not. */
  private readonly madeUp = new Set<string | undefined>();
  private markedSimulated = false;

  constructor(readonly options: RunOptions) {
    this.budget = new Budget(options, () => this.state.tokens);
    onHaltSignal(() => {
      this.haltedByParent = true;
      this.halted = true;
      this.cancelRestingSteps();
    });
  }

  get lineage(): Lineage {
    return this.state.lineage ?? newLineage(workflowInfo().originalExecutionRunId);
  }

  get address(): RunAddress {
    const { place, previousRunId } = this.options;
    const { workflowId, runId } = workflowInfo();
    return place?.address ?? { rootId: workflowId, labels: [], rootRunId: runId, previousRunId };
  }

  /** Whether another step, or another attempt, could take the run past Temporal's limit on signals. */
  get isOutOfSignals(): boolean {
    return this.state.signals > MAX_SIGNALS - 3 * this.inFlight.size;
  }

  /** Whether a stage works on what the simulator made up. */
  isMadeUp({ id, needs }: StagePlan): boolean {
    if (this.options.place?.madeUp || this.state.stages.get(id)?.report.usage?.simulated) return true;
    return this.madeUp.size > 0 && Object.values(needs).some((edge) => this.madeUp.has(sourceOf(this.state, edge)));
  }

  apply(entry: Entry): void {
    const events = applyEntry(this.state, entry, Date.now());
    for (const event of events) if (event.kind === "stage:end") this.noteEnd(event);
    this.cancelRestingSteps();
    if (events.some((event) => !isChunkEvent(event))) setCurrentDetails(summaryOf(this.state));
  }

  /** Writes facts that the workflow itself has established to history, where clients can read them. */
  async record(step: string, facts: Fact[]): Promise<void> {
    const report: Report = { step, facts };
    await this.gate.take(jsonBytes(report));
    await CancellationScope.nonCancellable(() =>
      scheduleLocalActivity(ACTIVITY.record, [report], { startToCloseTimeout: "1m", summary: step }),
    );
    this.apply({ type: "report", report });
  }

  /** Whether the step is in flight and still wanted, and no later Temporal attempt than this one has been heard from. */
  awaits(step: string, attempt: number): boolean {
    // An activity would hear of the cancel only at its next heartbeat, by when it may have paid for a request.
    if (this.state.cancelling && !isUndoStep(step)) return false;
    return this.inFlight.has(step) && attempt >= (this.state.steps.get(step)?.owner?.attempt ?? 0);
  }

  memory(step: string): StepMemory {
    if (isUndoStep(step)) return stepMemory(this.state, step);
    return {
      ...stepMemory(this.state, step),
      overBudget: this.budget.exhausted || undefined,
      halted: this.halted || undefined,
      outOfSignals: this.isOutOfSignals || undefined,
    };
  }

  valueAt(edge: Edge): Sized<unknown> | undefined {
    return this.values.get(sourceOf(this.state, edge));
  }

  /** The values at the end of some edges. Those of stages that did not complete are left out. */
  gather(edges: Record<string, Edge>): Sized<Record<string, unknown>> {
    const found = Object.entries(edges).flatMap(([name, edge]) => {
      const entry = this.valueAt(edge);
      return entry ? [{ name, ...entry }] : [];
    });
    return {
      value: Object.fromEntries(found.map(({ name, value }) => [name, value])),
      bytes: found.reduce((sum, { name, bytes }) => sum + name.length + bytes + 4, 2),
    };
  }

  inputOf({ kind, needs }: StagePlan): Sized<StepInput> {
    const whole = Object.fromEntries(
      Object.entries(needs).flatMap(([name, edge]) => {
        const stage = sourceOf(this.state, edge);
        const needed: StageState | undefined = stage === undefined ? undefined : this.state.stages.get(stage);
        return needed ? [[name, needed.report]] : [];
      }),
    );
    const { value, bytes } = this.gather(needs);
    // Only a stage of code can read the reasoning and citations in its needs' reports.
    const reports = reportsWithin(whole, kind === "task" ? this.payloadLimit - bytes : 0);
    return { value: { needs: value, reports }, bytes: bytes + jsonBytes(reports) };
  }

  private noteEnd({ stageId, status, tokenUsage }: Extract<PipelineEvent, { kind: "stage:end" }>): void {
    this.halted ||= !isFormat1(this.state) && outputIsLost(this.state);
    if (status === "completed" && !this.values.has(stageId))
      this.values.set(stageId, sized(this.state.stages.get(stageId)?.ended?.value));
    const plan = this.state.stages.get(stageId)?.plan;
    if (plan && this.isMadeUp(plan)) this.madeUp.add(stageId);
    if (tokenUsage?.simulated && !this.markedSimulated) {
      this.markedSimulated = true;
      upsertMemo({ [MEMO.simulated]: true });
    }
  }

  /** A halted run does not wait for a retry, for a rate limit, or for a worker that has the stage. */
  private cancelRestingSteps(): void {
    if (!this.halted) return;
    for (const [step, { scope }] of this.inFlight) {
      const { resting, inLine } = this.state.steps.get(step) ?? {};
      // During a deploy, an older worker may have run the workflow while a newer one held the call.
      if (resting || (inLine && patched("halt-leaves-line"))) scope?.cancel();
    }
  }
}
