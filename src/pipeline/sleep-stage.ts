import type { Duration } from "@temporalio/common";
import { msToNumber } from "@temporalio/common/time";
import { z } from "zod";
import { LONGEST_WAIT_MS } from "../protocol/limits.js";
import { StageError } from "../protocol/stage-error.js";
import { messageOf } from "../protocol/text.js";
import { checkWith, refuse } from "./checks.js";
import type { Awaitable, Needs, SleepDefinition, Stage } from "./definition.js";
import type { NoNeeds, Values } from "./needs.js";
import { resolvePolicy } from "./policy.js";
import { checkStage, type Skippable, type StageOptions } from "./stage-options.js";

/** A date, epoch milliseconds, or ISO 8601 text with its zone, such as `2030-01-31T09:00:00Z`. */
export type Moment = Date | number | string;

type FromNeeds<N, Value> = Value | ((needs: Values<N>) => Awaitable<Value>);

export type SleepOptions<N, When> = StageOptions<N, When> &
  ({ for: FromNeeds<N, Duration>; until?: never } | { until: FromNeeds<N, Moment>; for?: never });

const isoWithZone = z.union([z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 })]);
/** A smaller number is a time in 1973 or before, and so has been given in seconds. */
const EARLIEST_MS = 1e11;

/** Sleeps on a Temporal timer, holding no worker meanwhile. Its result is `null`. A time that has passed is no wait. */
export function sleepStage<N extends Needs = NoNeeds, When extends Awaitable<boolean> = never>(
  id: string,
  options: SleepOptions<N, When>,
): Stage<null, Skippable<N, When>> {
  const { where, needs } = checkStage(id, options, ["for", "until"]);
  if ((options.for === undefined) === (options.until === undefined))
    refuse(where, `it takes one of "for" and "until".`);
  const [field, read] = options.for === undefined ? (["until", readMoment] as const) : (["for", readDuration] as const);
  const given = options[field];
  if (typeof given !== "function") checkWith(where, field, () => read(given));

  const end: SleepDefinition["end"] = async (values) => {
    // The engine gives a stage the values of its own needs.
    const value = typeof given === "function" ? await given(values as Values<N>) : given;
    try {
      return read(value);
    } catch (error) {
      throw new StageError(`"${field}": ${messageOf(error)}`, { code: "invalid_time" });
    }
  };
  const policy = resolvePolicy(where, options, "code");
  return { kind: "stage", id, definition: { kind: "sleep", id, needs, when: options.when, end, policy } };
}

function readDuration(value: unknown): { forMs: number } {
  // The library refuses text that is no duration, but would take "5" for milliseconds.
  const hasUnit = typeof value === "string" && Number.isNaN(Number(value));
  const forMs = hasUnit || typeof value === "number" ? msToNumber(value as Duration) : Number.NaN;
  if (forMs <= LONGEST_WAIT_MS) return { forMs: Math.max(0, Math.round(forMs)) };
  throw new Error(`expected a duration of up to 10 years, such as "24h", got ${JSON.stringify(value)}.`);
}

function readMoment(value: unknown): { until: number } {
  const isMoment = value instanceof Date || typeof value === "number" || isoWithZone.safeParse(value).success;
  const until = isMoment ? new Date(value as Moment).getTime() : Number.NaN;
  if (until >= EARLIEST_MS && until <= Date.now() + LONGEST_WAIT_MS) return { until };
  const forms = `a Date, epoch milliseconds, or text with a zone such as "2030-01-31T09:00:00Z"`;
  throw new Error(`expected ${forms}, at most 10 years ahead, got ${JSON.stringify(value)}.`);
}
