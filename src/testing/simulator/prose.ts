import type { Dice } from "./dice.js";

const ADJECTIVES = "recent open shared annual pending revised local standard current final early separate".split(" ");
const NOUNS = "invoice account report order schedule summary request record review plan contract update".split(" ");
const VERBS = ["matches", "depends on", "explains", "replaces", "confirms", "points to", "follows from", "supports"];
const OPENINGS = ["In short,", "As it stands,", "On a closer look,", "In practice,", "For now,", "Beyond that,"];

export function phrase(dice: Dice): string {
  return `${dice.pick(ADJECTIVES)} ${dice.pick(NOUNS)}`;
}

/** A paragraph that reads like an answer and means nothing. */
export function prose(dice: Dice): string {
  const sentence = (): string => `${dice.pick(OPENINGS)} the ${phrase(dice)} ${dice.pick(VERBS)} the ${phrase(dice)}.`;
  return Array.from({ length: dice.between(3, 5) }, sentence).join(" ");
}
