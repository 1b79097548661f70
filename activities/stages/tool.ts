import { callTool, checkToolCall, toolErrorText } from "../../src/models/tool-calls.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { StageToolContext } from "../../src/pipeline/tool.js";
import type { Fact, PlannedToolCall } from "../../src/protocol/facts.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { TakeSignal } from "../execution/own-code.js";
import { keyOfCall } from "../model-call/tool-keys.js";
import type { StepContext } from "../worker-state.js";

/** Runs one tool call. The message of its last failure is what the model is told. */
export async function runTool(
  { execution, input }: StepContext,
  stage: LlmDefinition,
  call: PlannedToolCall,
  takeSignal: TakeSignal,
): Promise<Fact[]> {
  const checked = await checkToolCall(stage.tools, call);
  if (!checked.ok) throw new AttemptFailure("invalid_arguments", checked.error);
  const { tool, args } = checked;
  const given: StageToolContext = {
    get signal() {
      return takeSignal();
    },
    idempotencyKey: keyOfCall(call, execution.args.origin, execution.args.step),
    needs: stage.toolNeeds?.(input.needs) ?? input.needs,
    tags: execution.tags,
  };
  try {
    // A deploy may have put the tool behind an approval since the call was planned. `run` refuses such a call.
    const { content: result, attachments } = await callTool(call.name, () =>
      call.needsApproval ? tool.runApproved(args, given) : tool.run(args, given),
    );
    return [{ type: "tool-result", callId: call.id, tool: call.name, result, attachments, isError: false }];
  } catch (error) {
    // An error may quote anything that the tool could reach, so its text goes to the worker's log and not to history.
    const { code, message, details } = AttemptFailure.from(error);
    if (!execution.stopped) execution.context.log.warn(`Tool "${call.name}" failed: ${message}`);
    throw new AttemptFailure(code, toolErrorText(error), { retryable: details.retryable, types: details.types });
  }
}
