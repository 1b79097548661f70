import type { StageDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { digestOfNeeds } from "../execution/digest.js";
import type { Execution } from "../execution/execution.js";
import { runOwnCode, type TakeSignal } from "../execution/own-code.js";
import { refuseTooLarge } from "../execution/values.js";
import { withOpenCall } from "../model-call/open-call.js";
import { runModelRound } from "../model-call/round.js";
import type { StepContext, WorkerState } from "../worker-state.js";
import { askOrJudge } from "./approval.js";
import { listItems } from "./child.js";
import { awaitOrJudge } from "./event.js";
import { nextRound } from "./loop.js";
import { McpCall } from "./mcp-call.js";
import { beginSleep } from "./sleep.js";
import { runTask, runUndo } from "./task.js";
import { runTool } from "./tool.js";

/** Makes one attempt at a step, and gives the facts of its result. It gives nothing if the step may not run locally. */
export async function attemptStep(
  worker: WorkerState,
  execution: Execution,
  stage: StageDefinition,
): Promise<Fact[] | undefined> {
  const { toolCall, undo } = execution.args;
  const loadContext = async (): Promise<StepContext> => {
    const input = await execution.input();
    return { worker, execution, input, needsDigest: toolCall ? "" : digestOfNeeds(input) };
  };
  const ownCode = async (code: (context: StepContext, takeSignal: TakeSignal) => Promise<Fact[]>) => {
    await execution.takeOver();
    const context = await loadContext();
    if (execution.context.info.isLocal && stage.local?.(context.input.needs) === false) return undefined;
    return runOwnCode(execution, async (takeSignal) => {
      const facts = (await skipped(context, stage)) ?? (await code(context, takeSignal));
      refuseTooLarge(facts, toolCall ? `the result of "${toolCall.name}"` : "its output", worker.payloadLimit);
      return facts;
    });
  };

  switch (stage.kind) {
    case "task":
      if (undo) return ownCode((context, takeSignal) => runUndo(context, stage, undo, takeSignal));
      return ownCode((context, takeSignal) => runTask(context, stage, takeSignal));
    case "child":
      return ownCode((context) => (stage.loop ? nextRound(context, stage, stage.loop) : listItems(context, stage)));
    case "event":
      return ownCode((context) => awaitOrJudge(context, stage));
    case "sleep":
      return ownCode((context) => beginSleep(context, stage));
    case "approval":
      return ownCode((context) => askOrJudge(context, stage));
    case "llm": {
      const server = toolCall?.mcp && stage.mcpServers.get(toolCall.mcp.server);
      if (server && toolCall.mcp) {
        const call = new McpCall(execution, server, toolCall, toolCall.mcp.tool);
        return ownCode((context, takeSignal) => call.run(context, takeSignal)).catch((error: unknown) => {
          throw call.stoppedBy(error);
        });
      }
      if (toolCall) return ownCode((context, takeSignal) => runTool(context, stage, toolCall, takeSignal));
      execution.retryLimits.maxBilled = stage.maxAttempts;
      return withOpenCall(worker, execution, stage, async (call) => {
        const context = await loadContext();
        return (await execution.untilStopped(skipped(context, stage))) ?? runModelRound(context, stage, call);
      });
    }
  }
}

/** Ends a stage before it begins if its `when` says no. Once a model has been asked, the stage is under way. */
async function skipped({ execution, input }: StepContext, stage: StageDefinition): Promise<Fact[] | undefined> {
  const { args, memory } = execution;
  if (args.step !== stage.id || memory.call?.promptDigest !== undefined) return undefined;
  return stage.when && !(await stage.when(input.needs)) ? [{ type: "ended", status: "skipped" }] : undefined;
}
