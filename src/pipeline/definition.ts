import type { z } from "zod";
import type { HostedTool, LlmRequest, Model, ToolContext } from "../models/model.js";
import type { ChildPlan } from "../protocol/plan.js";
import type { StageReport } from "../protocol/result.js";
import type { ContentPart, Message } from "../protocol/transcript.js";
import { checkFunction, checkId, checkKeys } from "./checks.js";
import { type AnySkippable, checkNeeds, type Needs, type Values } from "./needs.js";
import type { Pipeline } from "./pipeline.js";
import { POLICY_KEYS, type Policy, type PolicyOptions } from "./policy.js";
import type { Tool } from "./tool.js";

export type Awaitable<T> = T | Promise<T>;

export interface StageContext<N = Needs> extends ToolContext {
  /** 1 at first, and one more after each failure. */
  attempt: number;
  /** How each needed stage went: its status, usage, model and response id. */
  reports: { [Name in keyof N]?: StageReport };
  /** Emits a `stage:warning` when the attempt ends. */
  warn(code: string, message: string): void;
}

/** `When` is what `when` returns. It stays `never` without one, which is how types know that a stage always runs. */
export interface StageOptions<N, When> extends PolicyOptions {
  /** What the stage is given, by name. It starts when they have all ended. */
  needs?: N;
  /** Skips the stage, and every stage that requires it, by returning false. */
  when?: (needs: Values<N>) => When;
}

export type Skippable<N, When> = [When] extends [never] ? AnySkippable<N[keyof N]> : true;

// What the engine keeps of a definition. The functions are declared as methods, whose parameters TypeScript compares
// loosely: that lets a stage's own typed functions be stored here without a cast.

type AnyValues = Record<string, unknown>;

export interface CommonDefinition {
  id: string;
  needs: Needs;
  policy: Policy;
  when?(needs: AnyValues): unknown;
  /** Whether the stage's own code may run as a local activity, given these needs. */
  local?(needs: AnyValues): boolean;
}

export interface TaskDefinition extends CommonDefinition {
  kind: "task";
  run(needs: AnyValues, context: StageContext): unknown;
}

export type ModelSettings = Pick<LlmRequest, "reasoningEffort" | "maxOutputTokens" | "providerOptions">;

export interface LlmDefinition extends CommonDefinition {
  kind: "llm";
  models: readonly Model[];
  /** The models to try, in order. */
  pick(needs: AnyValues): Model | readonly Model[];
  system?(needs: AnyValues): Awaitable<string | undefined>;
  messages?(needs: AnyValues): Awaitable<Message[]>;
  prompt?(needs: AnyValues): Awaitable<string | ContentPart[]>;
  cacheKey?(needs: AnyValues): string | undefined;
  output?: z.ZodType;
  check?(output: unknown, needs: AnyValues): unknown;
  tools: Tool[];
  hostedTools: HostedTool[];
  /** The name of the need whose response this stage continues. */
  previousResponse?: string;
  maxAttempts: number;
  maxRounds: number;
  settings: ModelSettings;
}

export interface ChildDefinition extends CommonDefinition {
  kind: "child";
  pipeline: Pipeline;
  map?: ChildPlan["map"];
  timeoutMs?: number;
  /** One input for each child run. */
  items(needs: AnyValues): Awaitable<readonly unknown[]>;
}

export interface ApprovalDefinition extends CommonDefinition {
  kind: "approval";
  question(needs: AnyValues): unknown;
  answer: z.ZodType;
  timeoutMs?: number;
}

export type StageDefinition = TaskDefinition | LlmDefinition | ChildDefinition | ApprovalDefinition;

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
