import RandExp from "randexp";
import { badRequest } from "./api-error.js";
import type { Dice } from "./dice.js";
import { phrase } from "./prose.js";
import { FORMAT_EXAMPLES, type JsonSchema } from "./strict-mode.js";

export function cannotSample(schema: JsonSchema): Error {
  const shown = JSON.stringify(schema).slice(0, 200);
  return badRequest(`The simulator found no value that fits ${shown}. Give it a reply for this request.`);
}

function* candidateStrings(schema: JsonSchema, dice: Dice): Generator<string> {
  const { pattern, format, minLength = 0, maxLength } = schema;
  const example = format === "uri" ? "https://example.com/" : FORMAT_EXAMPLES[format ?? ""];
  if (example) yield example;
  const words = phrase(dice);
  const filled = (text: string): string => text.padEnd(minLength, ` ${words}`).slice(0, maxLength).replace(/ $/, "s");
  yield filled(words);
  if (pattern === undefined) return;
  // RandExp does not know Unicode property classes, so each gives way to ASCII characters that belong to it.
  const standIns: Record<string, string> = { Lu: "A", N: "7", Nd: "7", P: "!", Z: " ", Zs: " " };
  const generator = new RandExp(pattern.replace(/\\p\{([^}]+)\}/g, (_, name: string) => standIns[name] ?? "a"));
  generator.randInt = (low, high) => dice.between(low, high);
  for (let attempt = 0; attempt < 2000; attempt++) {
    generator.max = dice.between(1, Math.max(8, Math.min(maxLength ?? Infinity, minLength * 2)));
    const text = generator.gen();
    yield text;
    yield text.padEnd(minLength, text.at(-1)).slice(0, maxLength);
    yield filled(text);
  }
}

export function sampleString(schema: JsonSchema, dice: Dice): string {
  const { pattern = "", minLength = 0, maxLength = Infinity } = schema;
  const expression = new RegExp(pattern, /\\[pP]\{/.test(pattern) ? "u" : "");
  for (const text of candidateStrings(schema, dice)) {
    if (text.length >= minLength && text.length <= maxLength && expression.test(text)) return text;
  }
  throw cannotSample(schema);
}

export function sampleNumber(schema: JsonSchema, integer: boolean, dice: Dice): number {
  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity } = schema;
  const low = Math.max(minimum, exclusiveMinimum);
  const high = Math.min(maximum, exclusiveMaximum);
  const step = schema.multipleOf ?? (integer ? 1 : 0.01);
  const fits = (value: number): boolean =>
    value >= minimum &&
    value <= maximum &&
    value > exclusiveMinimum &&
    value < exclusiveMaximum &&
    (!integer || Number.isInteger(value));
  // An everyday size where the bounds allow one, however wide they are.
  const from = Math.max(low, Math.min(1, high - 20));
  const target = from + (Math.min(high - from, 20) * dice.between(0, 100)) / 100;
  for (let distance = 0; distance <= 1000; distance++) {
    for (const offset of [distance, -distance]) {
      const exact = (Math.round(target / step) + offset) * step;
      const value = Number.isInteger(exact) ? exact : Number(exact.toPrecision(15));
      if (fits(value)) return value;
    }
  }
  const middle = (low + high) / 2;
  if (schema.multipleOf === undefined && fits(middle)) return middle;
  throw cannotSample(schema);
}
