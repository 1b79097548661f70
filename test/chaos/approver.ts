// A person who answers every question, clicks twice, and comes back to questions that have closed.
import { type PipelineEvent, StageError } from "restage";
import type { Run } from "restage/client";
import { ofKind } from "../support/watch.js";
import type { Dice } from "./dice.js";
import { insist, type SeenRun, type SentAnswer } from "./seen-run.js";
import { VERDICTS } from "./workload.js";

type Asking = Extract<PipelineEvent, { kind: "stage:approval-requested" }>;

/** A stage's question is the name of its work, and a tool's holds the call. */
function workOf({ question }: Asking): string {
  if (typeof question === "string") return question;
  const call = question as { tool: string; arguments: { amount: number } };
  return `${call.tool} ${call.arguments.amount}`;
}

/** Gives a function that deals with the run's next question. `before` is the job's first run, if this is its second. */
export function approver(run: Run, seen: SeenRun, before: SeenRun | undefined, dice: Dice, signal: AbortSignal) {
  const isReset = seen.remedy?.startsWith("reset");
  // A reset goes back in time, so a question from before it may rightly be open again.
  const closed = before && !isReset ? ofKind(before.events, "stage:approval-requested") : [];
  let isFirstUnderId = !isReset && (before?.id !== run.id || closed.length === 0);

  async function send(timing: SentAnswer["timing"], by: SentAnswer["by"], asking: Asking, value: boolean) {
    const { approvalId, stageId } = asking;
    const sent: SentAnswer = { timing, by, approvalId, work: workOf(asking), value, at: Date.now() };
    seen.answers.push(sent);
    let tries = 0;
    const answer = () => {
      tries++;
      return run.answer(by === "id" ? approvalId : stageId, value);
    };
    sent.reply = await insist(answer, signal).then(
      () => "taken",
      (error) => (StageError.is(error) && tries === 1 ? error.code : "unsure"),
    );
    return sent.reply === "taken";
  }

  return async (asking: Asking) => {
    const label = `${run.id} ${seen.remedy} ${closed.length}`;
    const earlier = closed.length > 0 ? dice.pick(`late ${label}`, closed) : undefined;
    // Under a rerun's new id the bare name means the first question, which is the open one.
    if (earlier)
      await send("late", isFirstUnderId ? "id" : dice.pick(`late by ${label}`, ["id", "name"]), earlier, true);

    const verdict = VERDICTS[workOf(asking)];
    const byName = isFirstUnderId && dice.chance(`by name ${label}`, 0.5);
    if (!(byName && (await send("due", "name", asking, verdict)))) await send("due", "id", asking, verdict);
    if (dice.chance(`twice ${label}`, 0.6)) {
      await send("twice", dice.pick(`twice by ${label}`, ["id", "name"]), asking, true);
    }
    closed.push(asking);
    isFirstUnderId = false;
  };
}
