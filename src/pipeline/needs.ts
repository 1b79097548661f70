import type { z } from "zod";
import type { MustBeJson } from "../protocol/json.js";
import { checkSchema, refuse } from "./checks.js";
import type { Input, Need, Needs, Optional, Stage } from "./definition.js";

export type NoNeeds = Record<never, never>;

export type ValueOf<N> =
  N extends Stage<infer Value>
    ? Value
    : N extends Optional<infer Value>
      ? Value | undefined
      : N extends { kind: "input"; schema: infer Schema }
        ? z.output<Schema>
        : never;

export type Values<N> = { [Name in keyof N]: ValueOf<N[Name]> };

/** `true` if any of the needs in the union `N` is a required stage that can be skipped. */
export type AnySkippable<N> = true extends (N extends Stage<unknown, infer Skippable> ? Skippable : never)
  ? true
  : false;

/** Declares a pipeline's input. Stages name it in `needs` to be given the parsed value. */
export function input<Value, Given>(schema: z.ZodType<Value, Given> & MustBeJson<Value>): Input<Given, Value> {
  checkSchema("input", "schema", schema);
  return { kind: "input", schema };
}

/** A need, or a part of the output, that is waited for and is `undefined` unless it completed. */
export function optional<Value>(stage: Stage<Value>): Optional<Value> {
  if (stage?.kind !== "stage") refuse("optional()", "it takes a stage.");
  return { kind: "optional", stage };
}

export function checkNeeds(where: string, field: string, needs: Needs): void {
  if (typeof needs !== "object" || needs === null || Array.isArray(needs) || isNeed(needs)) {
    refuse(where, `"${field}" must be an object such as { ticket, classify }.`);
  }
  for (const [name, need] of Object.entries(needs)) {
    if (!isNeed(need)) refuse(where, `"${field}.${name}" must be an input, a stage or optional(stage).`);
  }
}

export function isNeed(value: Need | Needs): value is Need {
  const kind = value?.kind;
  return kind === "input" || kind === "stage" || kind === "optional";
}
