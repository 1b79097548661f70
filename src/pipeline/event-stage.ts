import type { Duration } from "@temporalio/common";
import type { z } from "zod";
import type { MustBeJson, Returned } from "../protocol/json.js";
import { checkSchema } from "./checks.js";
import type { Awaitable, EventDefinition, Needs, Stage } from "./definition.js";
import type { NoNeeds } from "./needs.js";
import { resolvePolicy, toMs } from "./policy.js";
import { checkStage, type Skippable, type StageOptions } from "./stage-options.js";

export interface EventOptions<N, When, Value> extends StageOptions<N, When> {
  /** An event that it rejects is reported, and the stage goes on waiting. */
  schema: z.ZodType<Value>;
  /** This long after it began, the stage fails with `event_timeout`. Default: no limit. */
  timeout?: Duration;
}

/** Waits for an outside event with the stage's name, which may have come already. Its result is the event's value. */
export function eventStage<Value, N extends Needs = NoNeeds, When extends Awaitable<boolean> = never>(
  id: string,
  options: EventOptions<N, When, Value> & MustBeJson<Value>,
): Stage<Returned<Value>, Skippable<N, When>> {
  const { where, needs } = checkStage(id, options, ["schema", "timeout"]);
  const { when, schema, timeout } = options;
  checkSchema(where, "schema", schema);
  const timeoutMs = timeout === undefined ? undefined : toMs(where, "timeout", timeout);
  const policy = resolvePolicy(where, options, "code");
  const definition: EventDefinition = { kind: "event", id, needs, when, schema, timeoutMs, policy };
  return { kind: "stage", id, definition };
}
