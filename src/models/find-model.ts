// A deploy may reorder, add or rename a stage's models under an open run, so a run knows each by what it is.
import type { ModelRef } from "../protocol/identity.js";
import { type Model, modelName } from "./model.js";

/** How a run will know `model`, which stands at `index` in its stage's list. */
export function refTo(model: Model, index: number, salt: string): ModelRef {
  const account = model.account?.(salt);
  return { name: modelName(model), index, provider: model.provider, ...account, salt: account && salt };
}

interface Candidate {
  model: Model;
  now: ModelRef;
}

function candidatesFor(ref: ModelRef, models: readonly Model[]): Candidate[] {
  return models.map((model, index) => ({ model, now: refTo(model, index, ref.salt ?? "") }));
}

/** The candidate that passes the earliest of the tests, and among those the next, and so on. */
function best(candidates: Candidate[], tests: ((candidate: Candidate) => boolean)[]): Candidate | undefined {
  return tests.reduce((left, test) => (left.some(test) ? left.filter(test) : left), candidates)[0];
}

/** Today's model that `ref` stands for, if the list still has it. */
export function findModel(models: readonly Model[], ref: ModelRef): Model | undefined {
  const named = candidatesFor(ref, models).filter(({ now }) => now.name === ref.name);
  const atEndpoint = named.filter(({ now }) => ref.endpoint === undefined || now.endpoint === ref.endpoint);
  return best(atEndpoint, [({ now }) => now.key === ref.key, ({ now }) => now.index === ref.index])?.model;
}

export interface Reader {
  model: Model;
  /** False if the key has changed since, or was not recorded. The provider may then not let it read the response. */
  hasSameKey: boolean;
}

/**
 * The model through which to read or cancel a response that `ref` made. Its name need not be the same: an id belongs
 * to an account. `picked` are the models that the stage would now choose for this run.
 */
export function findReader(models: readonly Model[], ref: ModelRef, picked: readonly Model[] = []): Reader | undefined {
  const reachable = candidatesFor(ref, models).filter(({ model, now }) => {
    if (!model.background || (ref.provider !== undefined && now.provider !== ref.provider)) return false;
    return ref.endpoint === undefined
      ? now.name === ref.name || now.index === ref.index
      : now.endpoint === ref.endpoint;
  });
  const found = best(reachable, [
    ({ now }) => now.key === ref.key,
    ({ model }) => ref.key !== undefined && picked.includes(model),
    ({ now }) => now.name === ref.name,
    ({ model }) => picked.includes(model),
    ({ now }) => now.index === ref.index,
  ]);
  if (!found) return undefined;
  const hasSameKey = found.now.key === ref.key;
  // Among several accounts, none of which is known to be the right one, a guess could ask another tenant's.
  const isGuess = ref.key !== undefined && !hasSameKey && !picked.includes(found.model);
  if (isGuess && reachable.some(({ now }) => now.key !== found.now.key)) return undefined;
  return { model: found.model, hasSameKey };
}
