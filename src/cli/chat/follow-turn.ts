import type { Delivery } from "../../client/delivery.js";
import type { Run } from "../../client/run.js";
import { AnswerWriter } from "../../client/use-chat/answer-writer.js";
import { StageError } from "../../protocol/stage-error.js";
import { messageOf } from "../../protocol/text.js";
import { shellWord } from "../terminal/plain-text.js";
import { Approver } from "./approver.js";
import type { Keyboard } from "./keyboard.js";
import type { Transcript } from "./transcript.js";

/** With `left`, the turn has not ended: the user has gone, or the input ran out before a question was answered. */
export type Ending = "completed" | "simulated" | "stopped" | "failed" | "left";

/** Tool calls are printed from their events, which have those of sub-agents too. */
const TEXT_AND_SOURCES = { reasoning: false, isShown: () => false, mayApprove: () => false };

/** Shows a turn until it ends or the user leaves. Ctrl-C stops it, even while its message is still being sent. */
export async function followTurn(sending: Promise<Run>, keyboard: Keyboard, transcript: Transcript): Promise<Ending> {
  using _ = keyboard.takeNextInterrupt(() => {
    transcript.note("Stopping. Press Ctrl-C again to leave.");
    sending.then((run) => run.cancel()).catch((error: unknown) => transcript.alert(messageOf(error)));
  });
  const run = await sending;
  const silence = new AbortController();
  const signal = AbortSignal.any([keyboard.left, silence.signal]);
  const approver = new Approver(run, keyboard, transcript, () => silence.abort());
  const writer = new AnswerWriter(TEXT_AND_SOURCES);
  const show = (delivery: Delivery): void => {
    for (const chunk of writer.take(delivery)) transcript.chunk(chunk);
    transcript.event(delivery.event);
    approver.take(delivery);
  };

  try {
    // No question is put until the past has been read, as it may have been answered since.
    const past = run.events({ follow: false, signal });
    for await (const delivery of past.deliveries()) show(delivery);
    approver.askNext();
    for await (const delivery of run.events({ after: past.cursor, signal }).deliveries()) {
      show(delivery);
      approver.askNext();
    }
    return (await run.result({ signal })).simulated ? "simulated" : "completed";
  } catch (error) {
    if (signal.aborted) return "left";
    if (!StageError.is(error)) throw error;
    if (error.code === "cancelled") {
      transcript.note("Stopped.");
      return "stopped";
    }
    transcript.alert(error.message);
    if (error.stage !== undefined) transcript.note(`See each attempt with: restage show ${shellWord(run.id)}`);
    return "failed";
  } finally {
    approver.close();
    transcript.endLine();
  }
}
