import { CancellationScope } from "@temporalio/workflow";
import { jsonBytes } from "../../src/protocol/json.js";
import { MODEL_QUEUE_MS } from "../../src/protocol/limits.js";
import type { LlmPlan } from "../../src/protocol/plan.js";
import { HALTED } from "../../src/protocol/result.js";
import type { StageState } from "../../src/protocol/state/run-state.js";
import { callsOfRound, currentRound, messagesOfRound, type RoundCall } from "../../src/protocol/state/tool-rounds.js";
import { roundStep } from "../../src/protocol/steps.js";
import { clip } from "../../src/protocol/text.js";
import type { Message } from "../../src/protocol/transcript.js";
import { type StepFailure, toStepFailure } from "../engine/failures.js";
import type { Inbox } from "../engine/inbox.js";
import type { WorkflowRun } from "../engine/run.js";
import { runStep } from "../engine/step.js";
import { settleToolCall } from "./tool-call.js";
import type { CallRound, ToolLoop } from "./tool-loop.js";

/** Asks the model, runs the tools it calls, and asks again, until a round ends the stage. */
export async function runLlmStage(run: WorkflowRun, inbox: Inbox, stage: StageState, plan: LlmPlan): Promise<void> {
  const loop: ToolLoop = { run, inbox, plan, input: run.inputOf(plan), stageScope: CancellationScope.current() };
  const transcript: Message[] = [];
  let bytes = loop.input.bytes;

  for (;;) {
    const round = currentRound(stage);
    const conversation = round > 1 ? stage.call.conversation : undefined;
    if (round === 2) bytes += jsonBytes(conversation);
    await runStep(run, {
      id: roundStep(plan.id, round),
      stage: plan,
      summary: round === 1 ? clip(plan.models.join(", "), 150) : `round ${round}`,
      timing: { ...plan.timing, startToClose: plan.timing.startToClose + MODEL_QUEUE_MS },
      input: { value: { ...loop.input.value, conversation, transcript }, bytes },
    });
    if (currentRound(stage) === round) return;

    await settleToolCalls(loop, callsOfRound(run.state, stage, round));
    const messages = messagesOfRound(run.state, stage, round);
    transcript.push(...messages);
    bytes += jsonBytes(messages);
  }
}

/** A failure that ends the stage cancels the round's other calls, and halts its sub-agents. After a halt they are left to finish. */
async function settleToolCalls(loop: ToolLoop, calls: RoundCall[]): Promise<void> {
  const scope = new CancellationScope();
  const round: CallRound = { subAgents: calls.filter(({ call }) => call.child).length, hasFailed: false };
  let fatal: StepFailure | undefined;
  await scope.run(() =>
    Promise.all(
      calls.map(({ step, call }) =>
        settleToolCall(loop, round, step, call).catch((error: unknown) => {
          const failed = toStepFailure(error);
          fatal ??= failed;
          round.hasFailed = true;
          if (failed.failure.code !== HALTED) scope.cancel();
        }),
      ),
    ),
  );
  if (fatal) throw fatal;
}
