import type { z } from "zod";
import type { JsonSchema } from "../models/json-schema.js";
import type { Model } from "../models/model.js";
import type { MustBeJson, Returned } from "../protocol/json.js";
import { MAX_ROUNDS } from "../protocol/limits.js";
import type { ContentPart, Message } from "../protocol/transcript.js";
import { checkAskedSchema, checkCount, checkFunction, refuse } from "./checks.js";
import type { Awaitable, LlmDefinition, ModelSettings, Needs, Stage } from "./definition.js";
import type { AnySkippable, NoNeeds, Values } from "./needs.js";
import { resolvePolicy } from "./policy.js";
import { checkStage, type Skippable, type StageOptions } from "./stage-options.js";
import { readTools, type ToolsOption } from "./tools-option.js";

/** Chooses for each run. The candidates are listed so that any worker or client can find the chosen one again. */
export interface ModelChoice<N> {
  among: readonly Model[];
  pick: (needs: Values<N>) => Model | readonly Model[];
}

// biome-ignore lint/suspicious/noConfusingVoidType: a check that finds nothing need not return
type Objection = string | boolean | null | undefined | void;

/** A plain JSON Schema says nothing of the type. */
type Answer<Output, Schema> = Schema extends z.ZodType | undefined ? Output : unknown;

export interface LlmOptions<N, When, Output, Previous, Written = unknown, Schema = undefined>
  extends StageOptions<N, When>,
    ModelSettings {
  /** With a list, the next model is asked when one is out of quota, unavailable or has used up its retries. */
  model: Model | readonly Model[] | ModelChoice<N>;
  system?: string | ((needs: Values<N>) => Awaitable<string | undefined>);
  /** The conversation before `prompt`. */
  messages?: (needs: Values<N>) => Awaitable<Message[]>;
  /** The user message. */
  prompt?: string | ((needs: Values<N>) => Awaitable<string | ContentPart[]>);
  /** Without a schema the result is the answer's text. */
  output?: z.ZodType<Output, Written> | JsonSchema;
  /** Rejects an answer by returning what is wrong with it, which the model is told. If it throws, the stage fails. */
  check?: (output: NoInfer<Answer<Output, Schema>>, needs: Values<N>) => Awaitable<Objection>;
  /** What the model may call. `{ among, pick }` chooses for each run. */
  tools?: NoInfer<ToolsOption<Values<N>>>;
  /** An earlier `llmStage` whose response this one continues. It becomes a need. */
  previousResponse?: Previous;
  cacheKey?: string | ((needs: Values<N>) => string | undefined);
  /** How many requests that may have been billed one answer can take, on each model. Default 3. */
  maxAttempts?: number;
  /** How many times a tool loop may ask the model. Default 20. */
  maxRounds?: number;
}

const KEYS = [
  ...["model", "system", "messages", "prompt", "output", "check", "tools", "previousResponse", "cacheKey"],
  ...["maxAttempts", "maxRounds", "reasoningEffort", "maxOutputTokens", "providerOptions"],
];

/** The name under which `previousResponse` joins the needs, unless it is among them already. */
const PREVIOUS = "restage:previous";

/** A stage that asks a model. */
export function llmStage<
  N extends Needs = NoNeeds,
  Output = string,
  When extends Awaitable<boolean> = never,
  Previous extends Stage = never,
  Written = unknown,
  Schema = undefined,
>(
  id: string,
  options: LlmOptions<N, When, Output, Previous, Written, Schema> & { output?: Schema } & MustBeJson<Output>,
): Stage<Answer<Returned<Output>, Schema>, AnySkippable<Previous> extends true ? true : Skippable<N, When>, Written> {
  const { where, needs } = checkStage(id, options, KEYS);
  const { model, when, messages, check, previousResponse, maxAttempts = 3, maxRounds = 20 } = options;
  const { reasoningEffort, maxOutputTokens, providerOptions } = options;

  const choice = typeof model === "object" && model !== null && "among" in model ? model : undefined;
  const models = checkModels(where, choice ? choice.among : model);
  if (choice) checkFunction(where, "model.pick", choice.pick);
  if (options.prompt === undefined && !messages) refuse(where, `it needs a "prompt", or "messages".`);
  if (messages !== undefined) checkFunction(where, "messages", messages);
  if (check !== undefined) checkFunction(where, "check", check);
  if (maxOutputTokens !== undefined) checkCount(where, "maxOutputTokens", maxOutputTokens);
  const output = options.output === undefined ? undefined : checkAskedSchema<Output>(where, "output", options.output);
  if ("previousResponse" in options && previousResponse?.definition?.kind !== "llm") {
    refuse(where, `"previousResponse" must be an llmStage.`);
  }
  const previous =
    previousResponse && (Object.keys(needs).find((name) => needs[name] === previousResponse) ?? PREVIOUS);

  const definition: LlmDefinition = {
    kind: "llm",
    id,
    needs: previous && previousResponse ? { ...needs, [previous]: previousResponse } : needs,
    when,
    models,
    picksPerRun: choice !== undefined,
    pick: choice?.pick ?? (() => models),
    system: textOrFunction(where, "system", options.system),
    messages,
    prompt: textOrFunction(where, "prompt", options.prompt),
    cacheKey: textOrFunction(where, "cacheKey", options.cacheKey),
    output,
    check,
    ...readTools<Values<N>>(where, options.tools ?? []),
    previousResponse: previous,
    maxAttempts: checkCount(where, "maxAttempts", maxAttempts),
    maxRounds: checkCount(where, "maxRounds", maxRounds, MAX_ROUNDS),
    settings: { reasoningEffort, maxOutputTokens, providerOptions },
    policy: resolvePolicy(where, options, policyKind(models)),
  };
  return { kind: "stage", id, definition };
}

function policyKind(models: Model[]): "resumableModel" | "partlyResumable" | "model" {
  const resumable = models.filter(({ background }) => background).length;
  return resumable === models.length ? "resumableModel" : resumable > 0 ? "partlyResumable" : "model";
}

function checkModels(where: string, given: unknown): Model[] {
  const isModel = (model: unknown): model is Model =>
    typeof model === "object" && model !== null && "respond" in model && typeof model.respond === "function";
  const models = [given].flat();
  if (models.length === 0 || !models.every(isModel)) {
    refuse(where, `"model" must be a model such as openai("gpt-5.4"), or a list of them.`);
  }
  for (const { concurrency } of models) if (concurrency !== undefined) checkCount(where, "concurrency", concurrency);
  return models;
}

function textOrFunction<F>(
  where: string,
  field: string,
  value: string | F | undefined,
): F | (() => string) | undefined {
  if (typeof value === "string") return () => value;
  if (value !== undefined) checkFunction(where, field, value);
  return value;
}
