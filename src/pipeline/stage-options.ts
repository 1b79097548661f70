import { checkFunction, checkId, checkKeys } from "./checks.js";
import type { Needs } from "./definition.js";
import { type AnySkippable, checkNeeds, type Values } from "./needs.js";
import { POLICY_KEYS, type PolicyOptions } from "./policy.js";

/** `When` is what `when` returns. It stays `never` without one, which is how types know that a stage always runs. */
export interface StageOptions<N, When> extends PolicyOptions {
  /** What the stage is given, by name. It starts when they have all ended. */
  needs?: N;
  /** Skips the stage, and every stage that requires it, by returning false. */
  when?: (needs: Values<N>) => When;
}

export type Skippable<N, When> = [When] extends [never] ? AnySkippable<N[keyof N]> : true;

/** Checks what all kinds of stage share. `keys` are the kind's own options. */
export function checkStage(
  id: string,
  options: { needs?: Needs; when?: unknown },
  keys: readonly string[],
): { where: string; needs: Needs } {
  const where = checkId("stage", id);
  checkKeys(where, options, ["needs", "when", ...keys, ...POLICY_KEYS]);
  const { needs = {}, when } = options;
  checkNeeds(where, "needs", needs);
  if (when !== undefined) checkFunction(where, "when", when);
  return { where, needs };
}
