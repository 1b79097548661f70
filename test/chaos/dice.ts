import { createHash } from "node:crypto";

/** Rolls depend on the seed and on their label alone, so the order in which a busy machine asks changes nothing. */
export function diceOf(seed: number) {
  const roll = (label: string) => createHash("sha256").update(`${seed} ${label}`).digest().readUInt32BE() / 2 ** 32;
  const between = (label: string, least: number, most: number) => least + Math.floor(roll(label) * (most - least + 1));
  return {
    between,
    chance: (label: string, odds: number) => roll(label) < odds,
    pick: <T>(label: string, items: readonly T[]) => items[between(label, 0, items.length - 1)],
    shuffle: <T>(label: string, items: readonly T[]) =>
      items
        .map((item, index) => ({ item, order: roll(`${label} ${index}`) }))
        .sort((a, b) => a.order - b.order)
        .map(({ item }) => item),
  };
}

export type Dice = ReturnType<typeof diceOf>;
