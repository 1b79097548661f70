import type { StageContext, TaskDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { clip, messageOf } from "../../src/protocol/text.js";
import { digestOf } from "../execution/digest.js";
import type { TakeSignal } from "../execution/own-code.js";
import { asJson } from "../execution/values.js";
import { completedFromSameNeeds, reusedEnding, wasBegunInFormat1 } from "../reuse/earlier-stages.js";
import type { StepContext } from "../worker-state.js";

/** Runs a stage of the user's code, unless an earlier run has its result. */
export async function runTask(context: StepContext, stage: TaskDefinition, takeSignal: TakeSignal): Promise<Fact[]> {
  const { execution, input, needsDigest } = context;
  const source = stage.source && digestOf(stage.source);
  const failedNeeds = digestOf(
    Object.entries(input.reports).flatMap(([name, { error }]) => (error ? [name, error.code] : [])),
  );
  for await (const { source: from, run, stage: earlier } of completedFromSameNeeds(context)) {
    const { plan, basis, ended } = earlier;
    const sameVersion = !from.otherVersion && run.state.plan?.version === execution.args.version;
    const sameCode = plan.kind === "task" && (sameVersion || (source !== undefined && basis.source === source));
    if (sameCode && (basis.failedNeeds ?? failedNeeds) === failedNeeds)
      return [reusedEnding(context, earlier, ended?.value, basis)];
  }

  const given: StageContext = {
    get signal() {
      return takeSignal();
    },
    // An effect of made-up values must not pass for the real one.
    idempotencyKey: digestOf(execution.args.madeUp ? [execution.stageIdentity, "simulated"] : execution.stageIdentity),
    attempt: execution.memory.attempt,
    reports: input.reports,
    begunInFormat1: await wasBegunInFormat1(context),
    warn(code, message) {
      execution.outbox.add({
        type: "warning",
        code: clip(messageOf(code), 200),
        message: clip(messageOf(message), 2_000),
      });
    },
  };
  const value = asJson(await stage.run(input.needs, given), "output");
  return [{ type: "ended", status: "completed", value, digest: needsDigest, basis: { source, failedNeeds } }];
}
