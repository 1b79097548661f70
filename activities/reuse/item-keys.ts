import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { StageState } from "../../src/protocol/state/run-state.js";
import { digestOf } from "../execution/digest.js";

/** Each item's key: the hash of its input, and which copy of that input it is. */
export function itemKeysOf(items: readonly unknown[]): string[] {
  const copies = new Map<string, number>();
  return items.map((item) => {
    const hash = digestOf(canonicalJson(item ?? null)).slice(0, 24);
    const copy = (copies.get(hash) ?? 0) + 1;
    copies.set(hash, copy);
    return `${hash}-${copy}`;
  });
}

const positions = new WeakMap<StageState, Map<string, number>>();

/** Where each item stood in an earlier run's map, by its key. It is empty if that map never got its items. */
export function itemPositions(stage: StageState): Map<string, number> {
  let known = positions.get(stage);
  if (!known) {
    const keys = stage.itemKeys.length > 0 ? stage.itemKeys : itemKeysOf(stage.items);
    known = new Map(keys.map((key, index) => [key, index]));
    positions.set(stage, known);
  }
  return known;
}
