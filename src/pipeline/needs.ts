import type { z } from "zod";
import type { MustBeJson } from "../protocol/json.js";
import { checkKeys, checkSchema, refuse } from "./checks.js";
import type { Input, Need, Needs, OneOf, Optional, Source } from "./definition.js";

export type NoNeeds = Record<never, never>;

export type ValueOf<N> =
  N extends Source<infer Value>
    ? Value
    : N extends Optional<infer Value>
      ? Value | undefined
      : N extends { kind: "input"; schema: infer Schema }
        ? z.output<Schema>
        : never;

export type Values<N> = { [Name in keyof N]: ValueOf<N[Name]> };

/** `true` if any of the needs in the union `N` is a required stage that can be skipped. */
export type AnySkippable<N> = true extends (N extends Source<unknown, infer Skippable> ? Skippable : never)
  ? true
  : false;

/** Declares a pipeline's input. Stages name it in `needs` to be given the parsed value. */
export function input<Value, Given>(schema: z.ZodType<Value, Given> & MustBeJson<Value>): Input<Given, Value> {
  checkSchema("input", "schema", schema);
  return { kind: "input", schema };
}

export interface OptionalOptions {
  /** With `"fail"` the stage may be skipped by a `when`, but its failure, or one before it, counts. Default `"ignore"`. */
  onError?: "ignore" | "fail";
}

/** A need, or a part of the output, that is waited for and is `undefined` unless it completed. */
export function optional<Value>(stage: Source<Value>, options: OptionalOptions = {}): Optional<Value> {
  if (!isSource(stage)) refuse("optional()", "it takes a stage, or oneOf().");
  checkKeys("optional()", options, ["onError"]);
  const { onError = "ignore" } = options;
  if (onError !== "ignore" && onError !== "fail") refuse("optional()", `"onError" must be "ignore" or "fail".`);
  return { kind: "optional", stage, failsOnError: onError === "fail" || undefined };
}

/** `false` if any of the branches in the union `Branch` always runs. */
type AllSkippable<Branch> = Extract<Branch, Source<unknown, false>> extends never ? true : false;

/**
 * Merges branches, as a need or an output. It waits for them all, and a failure in any of them counts. Its value is
 * that of the first one listed that completed. If none did, it is skipped.
 */
export function oneOf<Branches extends [Source, Source, ...Source[]]>(
  ...branches: Branches
): OneOf<ValueOf<Branches[number]>, AllSkippable<Branches[number]>> {
  if (branches.length < 2 || !branches.every(isSource)) refuse("oneOf()", "it takes two or more stages.");
  const stages = branches.flatMap((branch) => (branch.kind === "oneOf" ? branch.stages : branch));
  const twice = stages.find((stage, index) => stages.indexOf(stage) < index);
  if (twice) refuse("oneOf()", `it has stage "${twice.id}" twice.`);
  return { kind: "oneOf", stages };
}

function isSource(value: Need): value is Source {
  return value?.kind === "stage" || value?.kind === "oneOf";
}

export function checkNeeds(where: string, field: string, needs: Needs): void {
  if (typeof needs !== "object" || needs === null || Array.isArray(needs) || isNeed(needs)) {
    refuse(where, `"${field}" must be an object such as { ticket, classify }.`);
  }
  for (const [name, need] of Object.entries(needs)) {
    if (!isNeed(need)) refuse(where, `"${field}.${name}" must be an input, a stage, oneOf() or optional().`);
  }
}

export function isNeed(value: Need | Needs): value is Need {
  const kind = value?.kind;
  return kind === "input" || kind === "stage" || kind === "oneOf" || kind === "optional";
}
