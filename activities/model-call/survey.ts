import { findModel, findReaders, firstThatCanRead } from "../../src/models/find-model.js";
import type { Model } from "../../src/models/model.js";
import type { Situation } from "../../src/protocol/state/model-call.js";
import { runOf } from "../execution/outbox.js";
import { crashesBefore } from "../execution/requeue.js";
import { passedOnMs } from "./give-up.js";
import type { CallJournal } from "./journal.js";
import type { Round } from "./reuse-round.js";

/** Finds out what the state machine must know besides the call's phase, and which model could read its response. */
export async function survey(
  { context: { execution }, stage, choice, draft }: Round,
  journal: CallJournal,
  silentMs: number,
): Promise<{ situation: Situation; reader?: Model }> {
  const { phase } = journal.memory;
  const known = { crashes: crashesBefore(execution.context), passedOnMs: passedOnMs(execution), silentMs };
  if (phase.name === "idle") return { situation: { ...known, reader: "none" } };

  const { model: ref, digest, sender } = phase.request;
  const isSame = (): boolean => choice.includes(ref.name) && draft.digest(ref.name) === digest;
  const wasReset = sender?.runId !== runOf(execution.context).runId;
  const reset = wasReset ? (isSame() ? "same-request" : "changed-request") : undefined;
  // Another model of the same account is no help with a request that was not made in the background.
  const maker = phase.name === "sent" ? findModel(stage.models, ref) : undefined;
  const readers = maker && !maker.background ? [] : findReaders(stage.models, ref, choice.picked);
  const [likeliest] = readers;
  // Another key may belong to another account, to which the provider would say that the response does not exist.
  const mustAsk = phase.name === "saved" && !likeliest?.hasSameKey;
  const { tags } = execution.args;
  const ready = mustAsk
    ? await execution.untilStopped(firstThatCanRead(readers, phase.responseId, { tags }))
    : likeliest?.model;
  const reader = ready ? "ready" : likeliest ? "refused" : "none";
  return { situation: { ...known, reset, reader }, reader: ready ?? likeliest?.model };
}
