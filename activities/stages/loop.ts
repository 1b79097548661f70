import type { ChildDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { asJson } from "../execution/values.js";
import type { StepContext } from "../worker-state.js";

/** Judges the round that has ended, if there is one. The facts hold the next round's input, unless the loop is done. */
export async function nextRound(
  { execution, input }: StepContext,
  stage: ChildDefinition,
  { maxRounds, until, onMaxRounds }: NonNullable<ChildDefinition["loop"]>,
): Promise<Fact[]> {
  const { round = 0 } = execution.args;
  const progress: Fact = { type: "progress", done: round, failed: 0, total: maxRounds };
  if (round > 0 && (await until(input.last, input.needs))) return [progress];
  if (round >= maxRounds) {
    if (onMaxRounds === "last") return [progress];
    const message = `"until" was still not met after ${round} rounds. Raise maxRounds, or set onMaxRounds: "last".`;
    throw new AttemptFailure("max_rounds", message);
  }
  const [item] = await stage.items(input.needs, input.last);
  return [progress, { type: "items", offset: 0, items: [asJson(item, "input")] }];
}
