import type { StageDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { runOwnCode, type TakeSignal } from "../execution/own-code.js";
import { refuseTooLarge } from "../execution/values.js";
import { runModelRound } from "../model-call/round.js";
import type { StepContext } from "../worker-state.js";
import { askOrJudge } from "./approval.js";
import { listItems } from "./child.js";
import { runTask } from "./task.js";
import { runTool } from "./tool.js";

/** Makes one attempt at a step, and gives the facts of its result. */
export async function attemptStep(context: StepContext, stage: StageDefinition): Promise<Fact[]> {
  const { worker, execution } = context;
  const { toolCall } = execution.args;
  const ownCode = (code: (takeSignal: TakeSignal) => Promise<Fact[]>): Promise<Fact[]> =>
    runOwnCode(execution, async (takeSignal) => {
      const facts = (await skipped(context, stage)) ?? (await code(takeSignal));
      refuseTooLarge(facts, toolCall ? `the result of "${toolCall.name}"` : "its output", worker.payloadLimit);
      return facts;
    });

  switch (stage.kind) {
    case "task":
      return ownCode((takeSignal) => runTask(context, stage, takeSignal));
    case "child":
      return ownCode(() => listItems(context, stage));
    case "approval":
      return ownCode(() => askOrJudge(context, stage));
    case "llm":
      if (toolCall) return ownCode((takeSignal) => runTool(context, stage, toolCall, takeSignal));
      execution.retryLimits.maxBilled = stage.maxAttempts;
      return (await execution.untilStopped(skipped(context, stage))) ?? runModelRound(context, stage);
  }
}

/** Ends a stage before it begins if its `when` says no. Once a model has been asked, the stage is under way. */
async function skipped({ execution, input }: StepContext, stage: StageDefinition): Promise<Fact[] | undefined> {
  const { args, memory } = execution;
  if (args.step !== stage.id || memory.call?.promptDigest !== undefined) return undefined;
  return stage.when && !(await stage.when(input.needs)) ? [{ type: "ended", status: "skipped" }] : undefined;
}
