import { isDeepStrictEqual } from "node:util";
import { ApplicationFailure, Context } from "@temporalio/activity";
import { z } from "zod";
import { describeIssues, parseAnswer } from "../src/models/answer.js";
import type { Pipeline } from "../src/pipeline/pipeline.js";
import type { Planned } from "../src/protocol/facts.js";
import type { PipelineDescription, PlanArgs } from "../src/protocol/wire.js";
import { passOn } from "./hand-over.js";
import { Setback } from "./setback.js";
import { asJson, refuseTooLarge } from "./values.js";
import type { WorkerState } from "./worker-state.js";

/** Long enough for every worker of the queue to be asked, and short enough that a typo is reported promptly. */
const PATIENCE_MS = 5_000;

const runOptions = z.strictObject({
  version: z.string().optional(),
  live: z.union([z.boolean(), z.number().min(10)]).optional(),
  tokenBudget: z.number().min(0).optional(),
  sources: z
    .array(
      z.object({
        workflowId: z.string(),
        runId: z.string().optional(),
        scope: z.string(),
        from: z.string().optional(),
      }),
    )
    .optional(),
  trace: z.record(z.string(), z.string()).optional(),
  child: z.object({ reportEveryTokens: z.number().optional() }).optional(),
});

/** Gives `null` as a local activity that lacks the pipeline, so that the workflow asks the other workers. */
function findPipeline({ catalogue }: WorkerState, { pipeline: id, options }: PlanArgs): Pipeline | null {
  const parsed = runOptions.safeParse(options);
  if (!parsed.success) {
    const message = `The run's options are invalid: ${describeIssues(parsed.error, options)}`;
    throw ApplicationFailure.nonRetryable(message, "invalid_input");
  }
  const { version } = parsed.data;
  const pipeline = catalogue.find(id, version);
  const context = Context.current();
  if (pipeline || context.info.isLocal) return pipeline ?? null;
  const what = `pipeline "${id}"${version === undefined ? "" : ` version ${version}`}`;
  const message = `The run cannot start: ${catalogue.explainMissing(what, context.info.taskQueue)}`;
  throw passOn(context, { code: "unknown_pipeline", message, patienceMs: PATIENCE_MS });
}

/** The first activity of every run: the plan that it will follow, and its input as the schema parsed it. */
export async function plan(worker: WorkerState, args: PlanArgs): Promise<Planned | null> {
  const pipeline = findPipeline(worker, args);
  if (!pipeline) return null;
  const planned: Planned = { plan: pipeline.plan, payloadLimit: worker.payloadLimit };
  try {
    const parsed = await parseAnswer(pipeline.input.schema, args.input);
    if (!parsed.ok) throw new Setback("invalid_input", `its input is invalid: ${parsed.error}`);
    if (isDeepStrictEqual(parsed.value, args.input)) return planned;
    const withInput = { ...planned, input: asJson(parsed.value, "input") };
    refuseTooLarge(withInput, "its parsed input", worker.payloadLimit);
    return withInput;
  } catch (error) {
    const { code, message } = Setback.from(error);
    return { ...planned, error: { code, message } };
  }
}

export async function describe(worker: WorkerState, args: PlanArgs): Promise<PipelineDescription | null> {
  const pipeline = findPipeline(worker, args);
  if (!pipeline) return null;
  const inputSchema = z.toJSONSchema(pipeline.input.schema, { io: "input", unrepresentable: "any" });
  return { id: pipeline.id, version: pipeline.version, inputSchema: { ...inputSchema }, payloadDir: worker.payloadDir };
}
