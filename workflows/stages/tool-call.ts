import type { Fact, PlannedToolCall, ToolOutcome } from "../../src/protocol/facts.js";
import { mcpPlanKey } from "../../src/protocol/plan.js";
import { HALTED, OUTCOME_UNKNOWN } from "../../src/protocol/result.js";
import { toStepFailure } from "../engine/failures.js";
import { runStep } from "../engine/step.js";
import { runSubAgent } from "./sub-agent.js";
import type { CallRound, ToolLoop } from "./tool-loop.js";

/** Failures of a tool that the model could do nothing about. They end the stage. */
const FATAL = new Set([
  "cancelled",
  HALTED,
  "payload_too_large",
  "history_too_large",
  "storage_unavailable",
  "not_json",
  "unknown_pipeline",
]);

/** Gives a call its result: by running the tool, or by recording why it was not run. */
export async function settleToolCall(
  loop: ToolLoop,
  round: CallRound,
  step: string,
  call: PlannedToolCall,
): Promise<void> {
  const { run, plan, input } = loop;
  const record = async (outcome: ToolOutcome, facts: Fact[] = []): Promise<void> => {
    await run.record(step, [...facts, { type: "tool-result", callId: call.id, tool: call.name, ...outcome }]);
  };
  const refuse = (result: string, facts?: Fact[]): Promise<void> => record({ result, isError: true }, facts);

  if (call.earlier) return record(call.earlier);
  const planned = call.mcp ? mcpPlanKey(call.mcp.server) : call.name;
  const tool = Object.hasOwn(plan.tools, planned) ? plan.tools[planned] : undefined;
  if (call.error !== undefined || !tool) return refuse(call.error ?? `There is no tool "${call.name}" in this run.`);
  if (call.needsApproval) {
    const denial = await askAboutCall(loop, step, call, tool.approvalTimeoutMs);
    if (denial !== undefined) return refuse(denial);
  }
  if (call.child && tool.runs) return runSubAgent(loop, { step, call, runs: tool.runs, round });
  try {
    const summary = `tool of ${plan.id}`;
    await runStep(run, { id: step, stage: plan, summary, timing: tool.timing, input, toolCall: call });
  } catch (error) {
    const { failure, facts } = toStepFailure(error);
    if (FATAL.has(failure.code)) throw error;
    const told = `The tool failed: ${failure.message}`;
    if (!call.mcp || !OUTCOME_UNKNOWN.includes(failure.code)) return refuse(told, facts);
    const message = `It is not known whether the call ${call.id} of tool "${call.name}" took effect: ${failure.message}`;
    const warning: Fact = { type: "warning", code: "outcome_unknown", message };
    return refuse(`${told} It may have taken effect.`, [...facts, warning]);
  }
}

/** Gives what the model is told if the call may not run. */
async function askAboutCall(
  { run, inbox }: ToolLoop,
  step: string,
  call: PlannedToolCall,
  timeoutMs: number | undefined,
): Promise<string | undefined> {
  const asking = call.asking ?? { approvalId: step.replace("/", "#") };
  const { approvalId } = asking;
  const question = { tool: call.name, callId: call.id, arguments: JSON.parse(call.arguments) };
  await run.record(step, [{ type: "asked", ...asking, question }]);

  let denial: string | undefined = "Nobody approved this call in time, so it was not run.";
  await inbox.wait({
    step,
    approvalId,
    timeoutMs,
    async judge(value) {
      const current = inbox.followsCurrentRules();
      const { approved, reason, problem } = readAnswer(value, current);
      if (!problem) {
        denial = approved ? undefined : `A person denied this call.${reason ? ` Their reason: ${reason}` : ""}`;
      }
      const outcome = problem ? "invalid" : approved || !current ? "accepted" : "denied";
      await run.record(step, [{ type: "judged", approvalId, outcome, message: problem }]);
      return problem;
    },
  });
  return denial;
}

/** A key that is not understood may be a condition of the yes, such as other arguments, so `strict` refuses it. */
function readAnswer(value: unknown, strict: boolean): { approved?: boolean; reason?: string; problem?: string } {
  if (typeof value === "boolean") return { approved: value };
  const { approved, reason, ...rest } = Object(value);
  if (typeof approved !== "boolean" || (reason !== undefined && typeof reason !== "string")) {
    return { problem: `expected true, false or { "approved": boolean, "reason"?: string }.` };
  }
  const [extra] = strict ? Object.keys(rest) : [];
  if (extra === undefined) return { approved, reason };
  const key = JSON.stringify(extra.slice(0, 100));
  return { problem: `there is no key ${key}. A call is approved as it was asked: deny it, and give a "reason".` };
}
