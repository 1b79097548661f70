import { CancellationScope, scheduleLocalActivity, setCurrentDetails, workflowInfo } from "@temporalio/workflow";
import type { Entry, Fact, Report } from "../../src/protocol/facts.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_PAYLOAD_BYTES } from "../../src/protocol/limits.js";
import type { Edge, StagePlan } from "../../src/protocol/plan.js";
import type { StageReport } from "../../src/protocol/result.js";
import type { RerunSource } from "../../src/protocol/reuse.js";
import { applyEntry } from "../../src/protocol/state/apply-entry.js";
import { newRunState, type RunState } from "../../src/protocol/state/run-state.js";
import { stepMemory } from "../../src/protocol/state/schedule.js";
import type { StepInput, StepMemory } from "../../src/protocol/steps.js";
import { ACTIVITY, type RunOptions } from "../../src/protocol/wire.js";
import { Budget } from "./budget.js";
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

/** What the parts of a running pipeline's workflow share. */
export class Run {
  readonly state: RunState = newRunState(workflowInfo().workflowType);
  readonly gate = new TaskGate();
  readonly budget: Budget;
  /** The result of each completed stage. The run's input is under `undefined`. */
  readonly values = new Map<string | undefined, Sized<unknown>>();
  /** The inputs of the steps in flight, for those that ask. */
  readonly inputs = new Map<string, StepInput>();
  /** What each failed stage's own code threw. */
  readonly causes = new Map<string, Error | undefined>();
  payloadLimit = MAX_PAYLOAD_BYTES;
  sourcesOf: (stage: string) => RerunSource[] = () => [];

  constructor(readonly options: RunOptions) {
    this.budget = new Budget(options, () => this.state.tokens);
  }

  apply(entry: Entry): void {
    const events = applyEntry(this.state, entry, Date.now());
    for (const event of events) {
      if (event.kind !== "stage:end" || event.status !== "completed" || this.values.has(event.stageId)) continue;
      this.values.set(event.stageId, sized(this.state.stages.get(event.stageId)?.ended?.value));
    }
    if (events.some(({ kind }) => kind !== "stage:llm-text-delta")) setCurrentDetails(summaryOf(this.state));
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
    if (this.state.cancelling) return false;
    return this.inputs.has(step) && attempt >= (this.state.steps.get(step)?.owner?.attempt ?? 0);
  }

  memory(step: string): StepMemory {
    return { ...stepMemory(this.state, step), overBudget: this.budget.exhausted || undefined };
  }

  /** The values at the end of some edges. Those of stages that did not complete are left out. */
  gather(edges: Record<string, Edge>): Sized<Record<string, unknown>> {
    const found = Object.entries(edges).flatMap(([name, { stage }]) => {
      const entry = this.values.get(stage);
      return entry ? [{ name, ...entry }] : [];
    });
    return {
      value: Object.fromEntries(found.map(({ name, value }) => [name, value])),
      bytes: found.reduce((sum, { name, bytes }) => sum + name.length + bytes + 4, 2),
    };
  }

  inputOf({ needs }: StagePlan): Sized<StepInput> {
    const reports: Record<string, StageReport> = {};
    for (const [name, { stage }] of Object.entries(needs)) {
      const report = stage === undefined ? undefined : this.state.stages.get(stage)?.report;
      if (report) reports[name] = report;
    }
    const { value, bytes } = this.gather(needs);
    return { value: { needs: value, reports }, bytes: bytes + jsonBytes(reports) };
  }
}
