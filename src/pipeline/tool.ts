import type { Duration } from "@temporalio/common";
import type { z } from "zod";
import type { JsonSchema } from "../models/json-schema.js";
import type { FunctionTool, ToolContext } from "../models/model.js";
import type { MustBeJson } from "../protocol/json.js";
import { StageError } from "../protocol/stage-error.js";
import type { Tags, TagsContext } from "../protocol/tags.js";
import { checkAskedSchema, checkFunction, checkKeys, refuse } from "./checks.js";
import { POLICY_KEYS, type Policy, type PolicyOptions, resolvePolicy, toMs } from "./policy.js";

type AnyValues = Record<string, unknown>;

/**
 * Annotate a tool's second parameter with this to type its needs and tags. Only a stage whose needs fit `Needs` then
 * takes the tool. Nothing checks `RunTags`, as a run is given its tags when it starts.
 */
export interface StageToolContext<Needs = AnyValues, RunTags extends Tags = Tags> extends ToolContext {
  /** The needs of the stage that offers the tool: the place for what a model must not choose, such as a tenant. */
  needs: Needs;
  tags: RunTags;
}

/** What every kind of tool takes. */
export interface CallOptions<Args> {
  description: string;
  /** Makes each call, or each one that the function picks, wait for a person's yes. */
  approval?: boolean | ((args: Args, context: TagsContext) => boolean);
  /** After this the call counts as denied. Default: no limit. */
  approvalTimeout?: Duration;
  /** Whether `chatHandler` may send the tool's arguments and results to a browser. Default false. */
  shown?: boolean;
}

export const CALL_KEYS = ["description", "approval", "approvalTimeout", "shown"] as const;

export interface ToolOptions<Args, Result, Needs = AnyValues, RunTags extends Tags = Tags>
  extends CallOptions<Args>,
    PolicyOptions {
  input: z.ZodType<Args> | JsonSchema;
  /** Returns text, JSON or `toolContent()` for the model. If it fails, the model is told the message of a `StageError`, and of no other. */
  run: (args: Args, context: StageToolContext<Needs, RunTags>) => Result;
}

export interface Tool<Args = unknown, Needs = AnyValues> extends FunctionTool<Args> {
  readonly shown: boolean;
  readonly policy: Policy;
  readonly approvalTimeoutMs?: number;
  needsApproval(args: Args, context: TagsContext): boolean;
  /** Runs the call where no person can be asked, as in `model.respond`: one that needs approval is refused. */
  run(args: Args, context: ToolContext): unknown;
  runApproved(args: Args, context: StageToolContext): unknown;
  /** Carries the type of the needs that a stage must have, and is never set. */
  readonly types?: { takes: (needs: Needs) => void };
}

/** A function that a model may call. In an `llmStage` each call is an activity of its own. */
export function tool<Args, Result, Needs = AnyValues, RunTags extends Tags = Tags>(
  name: string,
  options: ToolOptions<Args, Result, Needs, RunTags> & MustBeJson<Awaited<Result>>,
): Tool<Args, Needs>;
export function tool(name: string, options: ToolOptions<unknown, unknown>): Tool {
  const where = `tool ${JSON.stringify(name)}`;
  if (typeof name !== "string" || !/^[\w-]{1,64}$/.test(name)) {
    refuse(where, "the name must be 1 to 64 letters, digits, _ or -.");
  }
  checkKeys(where, options, ["input", "run", ...CALL_KEYS, ...POLICY_KEYS]);
  const { description, run, approval = false, approvalTimeout, shown = false } = options;
  if (typeof description !== "string") refuse(where, `"description" must be text.`);
  if (typeof shown !== "boolean") refuse(where, `"shown" must be true or false.`);
  checkFunction(where, "run", run);
  const input = checkAskedSchema(where, "input", options.input);
  const needsApproval = (args: unknown, { tags }: TagsContext): boolean =>
    Boolean(typeof approval === "function" ? approval(args, { tags }) : approval);
  return {
    type: "function",
    name,
    description,
    input,
    shown,
    policy: resolvePolicy(where, options, "code"),
    approvalTimeoutMs: approvalTimeout === undefined ? undefined : toMs(where, "approvalTimeout", approvalTimeout),
    needsApproval,
    runApproved: run,
    run(args, context) {
      if (needsApproval(args, context)) {
        throw new StageError(`"${name}" needs a person's approval, which only an llmStage can ask for.`);
      }
      // Outside a stage there are no needs. A stage's own context is not copied, as reading its signal has an effect.
      return run(args, hasNeeds(context) ? context : { ...context, needs: {} });
    },
  };
}

/** The nearest name that providers take. */
export function toToolName(name: string): string {
  return name.replace(/[^\w-]/gu, "_").slice(0, 64);
}

function hasNeeds(context: ToolContext): context is StageToolContext {
  return "needs" in context;
}
