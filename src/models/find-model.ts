// A deploy may reorder, add or rename a stage's models under an open run, so a run knows each by what it is.
import type { ModelRef } from "../protocol/identity.js";
import { type CallContext, type Model, modelName } from "./model.js";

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
 * The models through which to read or cancel a response that `ref` made, the likeliest first. Their names need not be the
 * same: an id belongs to an account. `picked` are the models that the stage may ask for this run.
 */
export function findReaders(models: readonly Model[], ref: ModelRef, picked: readonly Model[] = []): Reader[] {
  const reachable = candidatesFor(ref, models).filter(({ model, now }) => {
    if (!model.background || (ref.provider !== undefined && now.provider !== ref.provider)) return false;
    return ref.endpoint === undefined
      ? now.name === ref.name || now.index === ref.index
      : now.endpoint === ref.endpoint;
  });
  const likeliest = (candidates: Candidate[]): Candidate | undefined =>
    best(candidates, [
      ({ now }) => now.name === ref.name,
      ({ model }) => picked.includes(model),
      ({ now }) => now.index === ref.index,
    ]);
  const sameKey = likeliest(reachable.filter(({ now }) => now.key === ref.key));
  if (sameKey) return [{ model: sameKey.model, hasSameKey: true }];

  // The key has changed, or was not recorded. Each of this run's own accounts may be tried, and never another tenant's.
  const own = reachable.filter(({ model }) => picked.includes(model));
  const first = likeliest(own.length > 0 ? own : reachable);
  const rivals = reachable.filter(({ now }) => now.name === first?.now.name && now.key !== first.now.key);
  if (!first || (own.length === 0 && rivals.length > 0 && ref.key !== undefined)) return [];
  const others = own.filter(
    ({ now }, at) => now.key !== first.now.key && own.findIndex((each) => each.now.key === now.key) === at,
  );
  return [first, ...others].map(({ model }) => ({ model, hasSameKey: false }));
}

/** The first of the readers that the provider lets read the response. If the provider does not say, reading will show. */
export async function firstThatCanRead(
  readers: Reader[],
  responseId: string,
  context?: CallContext,
): Promise<Model | undefined> {
  for (const { model } of readers) {
    if ((await model.background?.isReadable?.(responseId, context).catch(() => true)) ?? true) return model;
  }
  return undefined;
}
