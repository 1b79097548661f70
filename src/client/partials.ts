import type { z } from "zod";
import { childPipelines } from "../pipeline/children.js";
import type { Pipeline, Stage, StageDefinition } from "../pipeline/definition.js";
import type { Delivery } from "./delivery.js";
import type { EventStream } from "./event-stream.js";
import { PartialAnswer } from "./partial-answer.js";
import { finalAnswer, isChecked, modelStageOf } from "./public-events.js";

/** A `T` of which any part may be missing. An array lacks only its end. */
export type DeepPartial<T> = T extends readonly (infer Item)[]
  ? Item[] extends T
    ? DeepPartial<Item>[]
    : { [Index in keyof T]?: DeepPartial<T[Index]> }
  : T extends object
    ? { [Key in keyof T]?: DeepPartial<T[Key]> }
    : T;

/**
 * A structured answer so far, before its schema's defaults and transforms. Each replaces the one before it of the same
 * `stageId`. The one that is `done` is the answer that the stage accepted.
 */
export type PartialEvent<T = unknown> = { kind: "stage:llm-partial"; at: number; stageId: string; attempt: number } & (
  | { done: false; value: DeepPartial<T> }
  | { done: true; value: T }
);

export function schemaOf(definition: StageDefinition | undefined): z.ZodType | undefined {
  return definition?.kind === "llm" ? definition.output : undefined;
}

/** Makes the partial values of the stages whose deliveries it is given. */
export class Partials {
  private readonly answers = new Map<string, PartialAnswer>();

  /** The value that a delivery brings. An answer that a `check` may reject has none until it is accepted. */
  take(delivery: Delivery): PartialEvent | undefined {
    const { event, definition, written } = delivery;
    const [stage, schema] = [modelStageOf(delivery), schemaOf(definition)];
    if (!stage || !schema || !("stageId" in event)) return undefined;
    const { at, stageId } = event;
    const place = { kind: "stage:llm-partial", at, stageId } as const;
    const final = finalAnswer(event, stage);
    if (final)
      return { ...place, attempt: final.attempt, done: true, value: new PartialAnswer(schema).whole(final.answer) };
    if (event.kind === "stage:end") this.answers.delete(stageId);
    if (event.kind !== "stage:llm-text-delta" || written === undefined || isChecked(stage)) return undefined;

    // A new attempt or round does not carry on from the last chunk, and nor does the first chunk after a cursor.
    const known = this.answers.get(stageId);
    const answer = known?.length === written.length - event.delta.length ? known : new PartialAnswer(schema);
    answer.push(answer === known ? event.delta : written);
    this.answers.set(stageId, answer);

    // A consumer that is behind the reader, as after a reload, goes straight to the newest value.
    const { phase } = stage.call;
    if (phase.name === "idle" || phase.lengths.text !== written.length) return undefined;
    const value = answer.next();
    return value === undefined ? undefined : { ...place, attempt: event.attempt, done: false, value };
  }
}

/** Partial values are decoded with a stage's schema, which only the pipeline value has. */
export function requirePipeline(pipeline: Pipeline | undefined): Pipeline {
  if (pipeline) return pipeline;
  throw new TypeError(
    "Partial values need the pipeline value. Pass it to client.start(), or to client.get(id, pipeline).",
  );
}

/** The ids of a pipeline's own stages that are `wanted`, or run it in a child. */
function holdersOf(pipeline: Pipeline, wanted: StageDefinition): string[] {
  const holds = (stage: StageDefinition): boolean =>
    stage === wanted || childPipelines(stage).some((child) => holdersOf(child, wanted).length > 0);
  return [...pipeline.stages.values()].filter(holds).map(({ id }) => id);
}

/** The partial values of one stage, until it has ended wherever it runs. */
export async function* partialsOf(events: EventStream, pipeline: Pipeline, stage: Stage): AsyncGenerator<PartialEvent> {
  if (!schemaOf(stage?.definition)) throw new TypeError(`partials() takes an llmStage that has an "output" schema.`);
  const running = new Set(holdersOf(pipeline, stage.definition));
  if (running.size === 0) throw new TypeError(`Stage "${stage.id}" is no part of pipeline "${pipeline.id}".`);
  const partials = new Partials();
  for await (const delivery of events.deliveries()) {
    const partial = delivery.definition === stage.definition && partials.take(delivery);
    if (partial) yield partial;
    const { event } = delivery;
    if (event.kind === "stage:end" && running.delete(event.stageId) && running.size === 0) return;
  }
}
