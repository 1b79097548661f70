// A call of a `pipelineTool` is a child run. It stands under the call's step, and is known by the call's key.
import { CancellationScope } from "@temporalio/workflow";
import type { PlannedToolCall, ToolOutcome } from "../../src/protocol/facts.js";
import { childWorkflowId } from "../../src/protocol/identity.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { tooLargeMessage } from "../../src/protocol/limits.js";
import { FORMAT, type SubAgentPlan } from "../../src/protocol/plan.js";
import { HALTED, type RunResult, UNSHOWN_REASON } from "../../src/protocol/result.js";
import { childrenOfCall } from "../../src/protocol/state/tool-rounds.js";
import { childLabel } from "../../src/protocol/steps.js";
import { NO_USAGE, type TokenUsage } from "../../src/protocol/usage.js";
import type { RunOptions } from "../../src/protocol/wire.js";
import { StepFailure } from "../engine/failures.js";
import { refuseFullHistory } from "../engine/step.js";
import { childContext, failureWithin } from "./child.js";
import { childFailure, renameFor, runChild } from "./child-runs.js";
import type { CallRound, ToolLoop } from "./tool-loop.js";

/** Failures of a child that its caller's model could do nothing about. They end the stage. */
const FATAL = new Set([
  "cancelled",
  HALTED,
  "budget_exceeded",
  "unknown_pipeline",
  "storage_unavailable",
  "simulated",
  "undo_unfinished",
  "reset_after_undo",
]);

export interface SubAgentCall {
  step: string;
  call: PlannedToolCall;
  runs: SubAgentPlan;
  round: CallRound;
}

/** Runs the child, and records what it used and what the model is told. */
export async function runSubAgent(loop: ToolLoop, subAgentCall: SubAgentCall): Promise<void> {
  const { run } = loop;
  const { step, call, runs } = subAgentCall;
  refuseFullHistory(jsonBytes(call.child));
  // Not under the round's scope: when another call ends the stage, this child is halted, and keeps what it has paid for.
  const scope = new CancellationScope({ cancellable: true, timeout: runs.timeoutMs, parent: loop.stageScope });
  let usage: TokenUsage = NO_USAGE;
  let ending: ToolOutcome | StepFailure["failure"];
  try {
    const result = await scope.run(() => startAndAwait(loop, subAgentCall));
    usage = result.usage;
    ending = outcomeOf(runs, result.output, run.payloadLimit);
  } catch (thrown) {
    const { code, message, stage, isStageError, ...rest } = childFailure(thrown);
    usage = rest.usage;
    const label = childLabel(step, call.name);
    const failure = { code, message, stage: stage === undefined ? label : `${label}/${stage}` };
    if (failureWithin(scope, run, failure) !== failure) ending = failed(`it did not end within ${runs.timeoutMs} ms.`);
    else ending = FATAL.has(code) ? failure : failed(isStageError ? message : UNSHOWN_REASON);
  }
  if ("code" in ending) {
    await run.record(step, [{ type: "child-usage", usage }]);
    throw new StepFailure(ending);
  }
  await run.record(step, [
    { type: "child-usage", usage },
    { type: "tool-result", callId: call.id, tool: call.name, ...ending },
  ]);
}

function startAndAwait({ run, plan }: ToolLoop, { step, call, runs, round }: SubAgentCall): Promise<RunResult> {
  const context = childContext(run, plan);
  const { owner, sources, live, trace, tags } = context;
  const label = childLabel(step, call.name);
  // A model that repeats a failed call repeats its key, so this child carries on from those before it.
  const earlierTries = childrenOfCall(run.state, plan.id, call.key).map((each) =>
    childWorkflowId(context.scope, each, FORMAT),
  );
  const options: RunOptions = {
    version: runs.version,
    live,
    trace,
    tags,
    place: owner && {
      ...owner,
      stage: plan.id,
      item: call.key,
      call: { earlierTries: earlierTries.filter((id) => !id.endsWith(`/${label}`)) },
      sources,
      address: { ...owner.address, labels: [...owner.address.labels, label] },
    },
    ...run.budget.forChild(round.subAgents),
  };
  return runChild<RunResult>(run, context, {
    type: runs.pipeline,
    label,
    args: [call.child?.input, options],
    shouldHalt: () => run.halted || round.hasFailed,
    rename: renameFor(plan.id, label, call.key),
  });
}

function outcomeOf({ isChat }: SubAgentPlan, output: unknown, payloadLimit: number): ToolOutcome {
  // A chat's reasoning and metadata can quote its prompt.
  const answer = (isChat ? Object(output).content : output) ?? null;
  const result = typeof answer === "string" ? answer : JSON.stringify(answer);
  const bytes = jsonBytes(result);
  return bytes > payloadLimit ? failed(tooLargeMessage("its output", bytes, payloadLimit)) : { result, isError: false };
}

function failed(reason: string): ToolOutcome {
  return { result: `The tool failed: ${reason}`, isError: true };
}
