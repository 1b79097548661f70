import { Context } from "@temporalio/activity";
import { WorkflowNotFoundError } from "@temporalio/client";
import { findReaders } from "../../src/models/find-model.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_LOCAL_BYTES } from "../../src/protocol/limits.js";
import { CHAT_STAGE } from "../../src/protocol/session/turn.js";
import { TurnReader } from "../../src/protocol/session/turn-reader.js";
import type { ReadTurnArgs, TurnReading } from "../../src/protocol/session/wire.js";
import { messageOf } from "../../src/protocol/text.js";
import { readRun } from "../../src/temporal/history-entries.js";
import { isMissingPayload } from "../../src/temporal/storage-errors.js";
import { Requeue } from "../execution/requeue.js";
import type { WorkerState } from "../worker-state.js";
import { setupOf } from "./store.js";

/** How long a provider is given to repeat a stopped response. */
const REREAD_MS = 1_500;

/** What a turn's run added to its conversation. As a local activity it gives `null` unless that is quick and small. */
export async function readTurn(worker: WorkerState, args: ReadTurnArgs): Promise<TurnReading | null> {
  const { client, info } = Context.current();
  const reader = new TurnReader();
  let scope: string | undefined;
  try {
    for await (const readings of readRun(client, { workflowId: args.runId }, { skips: isMissingPayload })) {
      for (const reading of readings) {
        if ("entry" in reading) reader.take(reading.entry, reading.at);
        else if ("start" in reading) scope = reading.start.scope;
      }
    }
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
    return { outcome: { status: "failed", messages: [], error: { code: "run_not_found", message: messageOf(error) } } };
  }
  if (!reader.state.closed) {
    if (info.isLocal) return null;
    throw new Requeue("turn_open", "The turn has not ended yet.");
  }
  if (reader.status === "stopped") await rereadStoppedText(worker, args, reader);
  const outcome = { ...reader.outcome(args.room), scope };
  if (info.isLocal && jsonBytes(outcome) > MAX_LOCAL_BYTES) return null;
  const pipeline = worker.catalogue.find(args.pipeline);
  return { outcome, setup: pipeline && setupOf(worker, pipeline) };
}

/** A watcher reads from the provider, so it may have shown text that no worker wrote to history. */
async function rereadStoppedText({ catalogue }: WorkerState, { pipeline }: ReadTurnArgs, reader: TurnReader) {
  const { response, state } = reader;
  const stage = (catalogue.find(pipeline, state.plan?.version) ?? catalogue.find(pipeline))?.stages.get(
    CHAT_STAGE.model,
  );
  if (!response || stage?.kind !== "llm") return;
  let text = "";
  // If the provider does not answer, the text in history is all there is.
  await findReaders(stage.models, response.request.model)[0]
    ?.model.background?.watch?.(response.responseId, {
      signal: AbortSignal.timeout(REREAD_MS),
      tags: state.tags,
      hostedTools: stage.hostedTools,
      onTextDelta: (delta) => {
        text += delta;
      },
    })
    .catch(() => undefined);
  if (text.startsWith(reader.text)) reader.text = text;
}
