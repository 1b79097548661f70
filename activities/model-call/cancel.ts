import { findReaders } from "../../src/models/find-model.js";
import type { ModelRef } from "../../src/protocol/identity.js";
import type { CancelArgs } from "../../src/protocol/wire.js";
import type { WorkerState } from "../worker-state.js";

/** The activity that cancels a response which its run has given up. */
export async function cancelResponse({ catalogue }: WorkerState, args: CancelArgs): Promise<void> {
  const { pipeline, version, stage: stageId, model, responseId, tags } = args;
  const ref: ModelRef = typeof model === "number" ? { name: "", index: model } : model;
  const stage = catalogue.find(pipeline, version)?.stages.get(stageId);
  const own = stage?.kind === "llm" ? findReaders(stage.models, ref, stage.picksPerRun ? [] : stage.models) : [];
  // The run's version may have been retired. Any model with the same server and key can cancel the response.
  const anywhere = own[0]?.hasSameKey || ref.key === undefined ? [] : findReaders(catalogue.models(), ref);
  const readers = anywhere[0]?.hasSameKey ? anywhere : own;
  if (readers.length === 0) {
    throw new Error(`This worker has no model with the server and key that stage "${stageId}" of "${pipeline}" used.`);
  }
  // Where the key that made the response is not known, each account is asked, and one of them must have it.
  const replies = await Promise.all(readers.map(({ model }) => model.background?.cancel(responseId, { tags })));
  if (!args.lost && replies.every((reply) => reply === "missing")) throw new Error("The provider cannot find it.");
}
