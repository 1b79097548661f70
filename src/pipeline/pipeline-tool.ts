import type { Duration } from "@temporalio/common";
import { z } from "zod";
import { flatten, inputJsonSchema, PLAIN_SOURCE } from "../models/strict-schema/source.js";
import { StageError } from "../protocol/stage-error.js";
import { checkKeys, checkWith, refuse } from "./checks.js";
import type { Pipeline, SubAgent } from "./definition.js";
import { isPipeline } from "./pipeline.js";
import { toMs } from "./policy.js";
import { CALL_KEYS, type CallOptions, type Tool, tool, toToolName } from "./tool.js";

export interface PipelineToolOptions<Args> extends CallOptions<Args> {
  /** Default: the pipeline's id, with `_` for each character that a tool's name cannot have. */
  name?: string;
  /** How long a call may take. Its run is then cancelled, and the model is told. Default: no limit. */
  timeout?: Duration;
}

/** What a model passes. Arguments are always an object, so any other input stands under `input`. */
export type ArgumentsFor<Given> = [Given] extends [readonly unknown[]]
  ? { input: Given }
  : [Given] extends [object]
    ? Given
    : { input: Given };

/** A tool that runs a pipeline as a child of the run that calls it: a sub-agent. */
export function pipelineTool<Given>(
  pipeline: Pipeline<Given>,
  options: PipelineToolOptions<ArgumentsFor<Given>>,
): Tool<ArgumentsFor<Given>> {
  if (!isPipeline(pipeline)) refuse("pipelineTool()", "its first argument must be made by pipeline().");
  const where = `pipelineTool ${JSON.stringify(pipeline.id)}`;
  checkKeys(where, options, [...CALL_KEYS, "name", "timeout"]);
  const { name = toToolName(pipeline.id), timeout, ...common } = options;
  const { schema, inputOf } = checkWith(where, "input", () => argumentsOf(pipeline));
  const run = (): never => {
    throw new StageError(`"${name}" runs a pipeline, which takes an llmStage that had it when its run began.`);
  };
  const timeoutMs = timeout === undefined ? undefined : toMs(where, "timeout", timeout);
  // `argumentsOf` does to the schema what `ArgumentsFor` does to its type.
  const input = schema as z.ZodType<ArgumentsFor<Given>>;
  const subAgent: SubAgent = { pipeline, inputOf, timeoutMs };
  return Object.assign(tool(name, { ...common, input, run }), { subAgent });
}

function argumentsOf({ input: { schema }, plan }: Pipeline): { schema: z.ZodType } & Pick<SubAgent, "inputOf"> {
  // The rest of a chat's request, such as its system messages, is not for a model to write.
  if (plan.answerStage !== undefined) {
    return { schema: z.object({ query: z.string().min(1) }), inputOf: (args) => ({ query: Object(args).query }) };
  }
  // A plain JSON Schema cannot stand inside a zod schema. Strict mode wraps one that is not an object.
  if (PLAIN_SOURCE in schema || takesObject(schema)) return { schema, inputOf: (args) => args };
  return { schema: z.object({ input: schema }), inputOf: (args) => Object(args).input ?? null };
}

function takesObject(schema: z.ZodType): boolean {
  const document = inputJsonSchema(schema);
  const root = flatten(document, document, "");
  return (root.anyOf ?? root.oneOf ?? [root]).every((option) => flatten(document, option, "").type === "object");
}
