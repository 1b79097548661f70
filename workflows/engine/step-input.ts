import { jsonBytes } from "../../src/protocol/json.js";
import type { StagePlan } from "../../src/protocol/plan.js";
import { sourceOf } from "../../src/protocol/state/edges.js";
import { isFormat1 } from "../../src/protocol/state/run-state.js";
import type { StepArgs, StepInput } from "../../src/protocol/steps.js";
import type { Sized, WorkflowRun } from "./run.js";

/** A larger input is not written to history: the activity asks for it. */
export const INLINE_BYTES = 16_000;
/** Of such an input, the needs over this size are left out. The rest is written if it is small enough by itself. */
const LARGE_NEED_BYTES = 2_000;

export type CarriedInput = Pick<StepArgs, "input" | "sharedNeeds">;

/** How much of its input a step's arguments carry. */
export function carriedInput(run: WorkflowRun, stage: StagePlan, input: Sized<StepInput>): Sized<CarriedInput> {
  if (input.bytes <= INLINE_BYTES) return { value: { input: input.value }, bytes: input.bytes };
  const large = Object.entries(stage.needs).flatMap(([name, edge]) => {
    const bytes = run.valueAt(edge)?.bytes ?? 0;
    // No stage has an empty id, so that stands for the run's input.
    return bytes > LARGE_NEED_BYTES ? [{ name, madeBy: sourceOf(run.state, edge) ?? "", bytes }] : [];
  });
  const sharedNeeds = Object.fromEntries(large.map(({ name, madeBy }) => [name, madeBy]));
  const bytes = large.reduce((rest, need) => rest - need.bytes, input.bytes + jsonBytes(sharedNeeds));
  if (bytes > INLINE_BYTES || isFormat1(run.state)) return { value: {}, bytes: 0 };
  const needs = Object.entries(input.value.needs).filter(([name]) => !Object.hasOwn(sharedNeeds, name));
  return { value: { input: { ...input.value, needs: Object.fromEntries(needs) }, sharedNeeds }, bytes };
}
