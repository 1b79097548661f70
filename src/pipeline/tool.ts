import type { Duration } from "@temporalio/common";
import type { z } from "zod";
import type { JsonSchema } from "../models/json-schema.js";
import type { FunctionTool, ToolContext } from "../models/model.js";
import type { MustBeJson } from "../protocol/json.js";
import { StageError } from "../protocol/stage-error.js";
import type { TagsContext } from "../protocol/tags.js";
import { checkAskedSchema, checkFunction, checkKeys, refuse } from "./checks.js";
import { POLICY_KEYS, type Policy, type PolicyOptions, resolvePolicy, toMs } from "./policy.js";

export interface StageToolContext extends ToolContext {
  /** The needs of the stage that offers the tool: the place for what a model must not choose, such as a tenant. */
  needs?: Record<string, unknown>;
}

export interface ToolOptions<Args, Result> extends PolicyOptions {
  description: string;
  input: z.ZodType<Args> | JsonSchema;
  /** Returns text, JSON or `toolContent()` for the model. If it fails, the model is told the message of a `StageError`, and of no other. */
  run: (args: Args, context: StageToolContext) => Result;
  /** Makes each call, or each one that the function picks, wait for a person's yes. */
  approval?: boolean | ((args: Args, context: TagsContext) => boolean);
  /** After this the call counts as denied. Default: no limit. */
  approvalTimeout?: Duration;
}

export interface Tool<Args = unknown> extends FunctionTool<Args> {
  readonly policy: Policy;
  readonly approvalTimeoutMs?: number;
  needsApproval(args: Args, context: TagsContext): boolean;
  /** Runs the call where no person can be asked, as in `model.respond`: one that needs approval is refused. */
  run(args: Args, context: ToolContext): unknown;
  runApproved(args: Args, context: StageToolContext): unknown;
}

/** A function that a model may call. In an `llmStage` each call is an activity of its own. */
export function tool<Args, Result>(
  name: string,
  options: ToolOptions<Args, Result> & MustBeJson<Awaited<Result>>,
): Tool<Args> {
  const where = `tool ${JSON.stringify(name)}`;
  if (typeof name !== "string" || !/^[\w-]{1,64}$/.test(name)) {
    refuse(where, "the name must be 1 to 64 letters, digits, _ or -.");
  }
  checkKeys(where, options, ["description", "input", "run", "approval", "approvalTimeout", ...POLICY_KEYS]);
  const { description, run, approval = false, approvalTimeout } = options;
  if (typeof description !== "string") refuse(where, `"description" must be text.`);
  checkFunction(where, "run", run);
  const input = checkAskedSchema(where, "input", options.input);
  const needsApproval = (args: Args, { tags }: TagsContext): boolean =>
    Boolean(typeof approval === "function" ? approval(args, { tags }) : approval);
  return {
    type: "function",
    name,
    description,
    input,
    policy: resolvePolicy(where, options, "code"),
    approvalTimeoutMs: approvalTimeout === undefined ? undefined : toMs(where, "approvalTimeout", approvalTimeout),
    needsApproval,
    runApproved: run,
    run(args, context) {
      if (needsApproval(args, context)) {
        throw new StageError(`"${name}" needs a person's approval, which only an llmStage can ask for.`);
      }
      return run(args, context);
    },
  };
}
