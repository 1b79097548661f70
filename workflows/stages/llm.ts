import { CancellationScope } from "@temporalio/workflow";
import type { Fact, PlannedToolCall } from "../../src/protocol/facts.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MODEL_QUEUE_MS } from "../../src/protocol/limits.js";
import type { LlmPlan } from "../../src/protocol/plan.js";
import { roundStep, type StepInput, toolStep } from "../../src/protocol/steps.js";
import type { Message, ToolMessage } from "../../src/protocol/transcript.js";
import { type StepFailure, toStepFailure } from "../engine/failures.js";
import type { Approvals } from "../engine/inbox.js";
import type { Run, Sized } from "../engine/run.js";
import { runStep } from "../engine/step.js";

type ToolResult = Extract<Fact, { type: "tool-result" }>;

/** Failures of a tool that the model could do nothing about. They fail the stage. */
const FATAL = new Set(["cancelled", "payload_too_large", "history_too_large", "not_json", "unknown_pipeline"]);

interface Loop {
  run: Run;
  approvals: Approvals;
  plan: LlmPlan;
  input: Sized<StepInput>;
}

/** Asks the model, runs the tools it calls, and asks again, until a round ends the stage. */
export async function runLlmStage(run: Run, approvals: Approvals, plan: LlmPlan): Promise<void> {
  const loop: Loop = { run, approvals, plan, input: run.inputOf(plan) };
  const transcript: Message[] = [];
  let bytes = loop.input.bytes;

  for (let round = 1; ; round++) {
    const { facts } = await runStep(run, {
      id: roundStep(plan.id, round),
      name: plan.id,
      summary: round === 1 ? plan.models.join(", ").slice(0, 150) : `round ${round}`,
      timing: { ...plan.timing, startToClose: plan.timing.startToClose + MODEL_QUEUE_MS },
      input: { value: { ...loop.input.value, transcript }, bytes },
    });
    const turn = facts.find((fact) => fact.type === "called-tools");
    if (!turn) return;

    const toolCalls = turn.calls.map(({ id, name, arguments: args }) => ({ id, name, arguments: args }));
    const messages: Message[] = [
      { role: "assistant", content: turn.text, toolCalls, providerState: turn.providerState },
      ...(await runTools(loop, round, turn.calls)),
    ];
    transcript.push(...messages);
    bytes += jsonBytes(messages);
  }
}

async function runTools(loop: Loop, round: number, calls: PlannedToolCall[]): Promise<ToolMessage[]> {
  const scope = new CancellationScope();
  let fatal: StepFailure | undefined;
  const results = await scope.run(() =>
    Promise.all(
      calls.map((call, index) =>
        runTool(loop, toolStep(loop.plan.id, round, index), call).catch((error: unknown) => {
          fatal ??= toStepFailure(error);
          scope.cancel();
          return undefined;
        }),
      ),
    ),
  );
  if (fatal) throw fatal;
  return results
    .filter((result) => result !== undefined)
    .map(({ callId, tool, result, isError }) => ({
      role: "tool",
      toolCallId: callId,
      name: tool,
      content: result,
      isError,
    }));
}

async function runTool(loop: Loop, step: string, call: PlannedToolCall): Promise<ToolResult | undefined> {
  const { run, approvals, plan, input } = loop;
  const refuse = async (result: string, facts: Fact[] = []): Promise<ToolResult> => {
    const fact: ToolResult = { type: "tool-result", callId: call.id, tool: call.name, result, isError: true };
    await run.record(step, [...facts, fact]);
    return fact;
  };

  const tool = Object.hasOwn(plan.tools, call.name) ? plan.tools[call.name] : undefined;
  if (call.error !== undefined || !tool) return refuse(call.error ?? `There is no tool "${call.name}" in this run.`);
  if (call.needsApproval) {
    const denial = await approvals.askAboutTool(step, call, tool.approvalTimeoutMs);
    if (denial !== undefined) return refuse(denial);
  }
  try {
    const report = await runStep(run, {
      id: step,
      name: call.name,
      summary: `tool of ${plan.id}`,
      timing: tool.timing,
      input,
      toolCall: call,
    });
    return report.facts.find((fact) => fact.type === "tool-result");
  } catch (error) {
    const { failure, facts } = toStepFailure(error);
    if (FATAL.has(failure.code)) throw error;
    return refuse(`The tool failed: ${failure.message}`, facts);
  }
}
