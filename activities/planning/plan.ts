import { isDeepStrictEqual } from "node:util";
import { ApplicationFailure, Context } from "@temporalio/activity";
import { z } from "zod";
import { describeIssues, parseAnswer } from "../../src/models/answer.js";
import { checkEvent } from "../../src/pipeline/check-event.js";
import type { Pipeline } from "../../src/pipeline/definition.js";
import type { Planned } from "../../src/protocol/facts.js";
import type { ChildPlace } from "../../src/protocol/identity.js";
import { VERSION_PATIENCE_MS } from "../../src/protocol/limits.js";
import { type Tags, tagsProblem, unlessEmpty } from "../../src/protocol/tags.js";
import type { PipelineDescription, PlanArgs, RunOptions } from "../../src/protocol/wire.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { digestOf } from "../execution/digest.js";
import { runOf } from "../execution/outbox.js";
import { Requeue } from "../execution/requeue.js";
import { asJson, refuseTooLarge } from "../execution/values.js";
import { canUndo } from "../reuse/undone-work.js";
import type { WorkerState } from "../worker-state.js";
import { findAncestry } from "./ancestry.js";
import { checkFrom } from "./check-from.js";
import { findLine } from "./newest-run.js";

/** Long enough for every worker of the queue to be asked, and short enough that a typo is reported promptly. */
const PATIENCE_MS = 5_000;

const rerunSource = z.object({
  workflowId: z.string(),
  runId: z.string().optional(),
  scope: z.string(),
  from: z.string().optional(),
  restart: z.boolean().optional(),
});

const runOptions = z.strictObject({
  version: z.string().optional(),
  live: z.union([z.boolean(), z.number().min(10)]).optional(),
  tokenBudget: z.number().min(0).optional(),
  tags: z
    .custom<Tags>()
    .superRefine((tags, context) => {
      const problem = tagsProblem(tags);
      if (problem) context.addIssue(problem);
    })
    .optional(),
  sources: z.array(rerunSource).optional(),
  previousRunId: z.string().optional(),
  trace: z.record(z.string(), z.string()).optional(),
  child: z.object({ reportEveryTokens: z.number().optional() }).optional(),
  // Only Restage's own workflow writes this.
  place: z.custom<ChildPlace>().optional(),
});

function parseOptions({ options }: PlanArgs): RunOptions {
  const parsed = runOptions.safeParse(options);
  if (parsed.success) return parsed.data;
  const message = `The run's options are invalid: ${describeIssues(parsed.error, options)}`;
  throw ApplicationFailure.nonRetryable(message, "invalid_input");
}

/** Gives `null` as a local activity that lacks the pipeline, so that the workflow asks the other workers. */
export function findPipeline({ catalogue }: WorkerState, id: string, { version, child }: RunOptions): Pipeline | null {
  const pipeline = catalogue.find(id, version);
  const { info } = Context.current();
  if (pipeline || info.isLocal) return pipeline ?? null;
  const what = `pipeline "${id}"${version === undefined ? "" : ` version ${version}`}`;
  const message = `The run cannot start: ${catalogue.explainMissing(what, info.taskQueue)}`;
  // A child is part of a run that is under way.
  throw new Requeue("unknown_pipeline", message, { patienceMs: child ? VERSION_PATIENCE_MS : PATIENCE_MS });
}

/** The first activity of every run: the plan that it will follow, what it inherits, and its input as the schema parsed it. */
export async function plan(worker: WorkerState, args: PlanArgs): Promise<Planned | null> {
  const given = parseOptions(args);
  const pipeline = findPipeline(worker, args.pipeline, given);
  if (!pipeline) return null;
  const named = given.child ? undefined : given.sources?.[0];
  for (;;) {
    const line = named && (await findLine(Context.current(), worker.earlierRuns, named, canUndo(pipeline)));
    const options = line && line.source !== named ? { ...given, sources: [line.source] } : given;
    const planned = await planFor(worker, pipeline, args, options);
    if (!line || planned.error || (await line.join())) return planned;
  }
}

async function planFor(worker: WorkerState, pipeline: Pipeline, args: PlanArgs, options: RunOptions): Promise<Planned> {
  const context = Context.current();
  const { input, origin = runOf(context).runId } = args;
  const newRun = { self: runOf(context), plan: pipeline.plan, input, options, origin, simulated: worker.simulated };
  const { parsed: earlier, ...inherited } = await findAncestry(context.client, newRun, worker.earlierRuns);
  const sources = inherited.sources.filter(({ beforeReset }) => !beforeReset);
  const earlierRuns = await Promise.all(sources.map((source) => worker.earlierRuns.read(context.client, source)));
  // A parent in format 1 gives its children no place, and finds them by the rules of its own format.
  const isFormat1 = options.child && !options.place;
  const tags = unlessEmpty(options.tags);
  const planned: Planned = {
    ...(tags && { tags, searchable: await worker.tagAttribute.exists(context) }),
    payloadLimit: worker.payloadLimit,
    ...(isFormat1 ? { plan: { ...pipeline.plan, format: 1 } } : { plan: pipeline.plan, ...inherited }),
  };
  try {
    refuseTooLarge(planned.inheritedEvents, "the events that it inherits", worker.payloadLimit / 2);
    checkFrom(pipeline, sources[0]?.from, earlierRuns);
    const result = await parseAnswer(pipeline.input.schema, args.input);
    if (!result.ok) throw new AttemptFailure("invalid_input", `its input is invalid: ${result.error}`);
    if (isDeepStrictEqual(result.value, args.input)) return planned;
    // A default such as the time, or a new id, must come out the same in a rerun.
    const digest = digestOf([pipeline.version, args.input]);
    const parsed = earlier?.digest === digest ? earlier : { input: asJson(result.value, "input"), digest };
    refuseTooLarge(parsed, "its parsed input", worker.payloadLimit);
    return { ...planned, parsed };
  } catch (error) {
    const { code, message } = AttemptFailure.from(error);
    return { ...planned, inheritedEvents: undefined, error: { code, message } };
  }
}

export async function describe(worker: WorkerState, args: PlanArgs): Promise<PipelineDescription | null> {
  const pipeline = findPipeline(worker, args.pipeline, parseOptions(args));
  if (!pipeline) return null;
  const { id, version } = pipeline;
  const inputSchema = { ...z.toJSONSchema(pipeline.input.schema, { io: "input", unrepresentable: "any" }) };
  const { name, value } = Object(args.input);
  const eventProblem = typeof name === "string" ? await checkEvent(pipeline, name, value) : undefined;
  const { payloadDir, simulated } = worker;
  return { id, version, inputSchema, payloadDir, simulated: simulated || undefined, eventProblem };
}
