import type { RestageClient, Run } from "restage/client";
import { expect } from "vitest";
import { answerTo, type Case, timesAndKeys } from "./deployment.js";

interface Failure {
  pipeline: string;
  input: { trouble?: string; at?: string };
  /** The round of `assist` that is refused for lack of quota. */
  refusedRound?: number;
  code: string;
  output(id: string): unknown;
  /** The responses that the run needs in all. */
  responses: number;
  /** How often each piece of work has run after a rerun, by what follows the run's id in its label. */
  times: Record<string, number>;
}

const charged = (id: string) => ({ quote: answerTo(`${id} quote`), charge: "charge done" });
const refunded = (id: string) => answerTo(`${id} assist, refund 1 done, refund 2 done, refund 3 done`);

const FAILURES: Record<string, Failure> = {
  "a stage that charged and then threw": {
    pipeline: "order",
    input: { trouble: "throws", at: "charge" },
    code: "bank",
    output: charged,
    responses: 1,
    times: { " charge": 2 },
  },
  "such a stage in a map item": {
    pipeline: "orders",
    input: { trouble: "throws", at: "charge" },
    code: "bank",
    output: (id) => ["a", "b", "c"].map((item) => charged(`${id}.${item}`)),
    responses: 3,
    times: { ".a charge": 1, ".b charge": 2, ".c charge": 1 },
  },
  "an unfinished tool call": {
    pipeline: "agent",
    input: { trouble: "is not JSON", at: "refund 3" },
    code: "not_json",
    output: refunded,
    responses: 3,
    times: { " refund 1": 1, " refund 2": 1, " refund 3": 2 },
  },
  "a quota error after two rounds of tools": {
    pipeline: "agent",
    input: {},
    refusedRound: 3,
    code: "quota",
    output: refunded,
    responses: 3,
    times: { " refund 1": 1, " refund 2": 1, " refund 3": 1 },
  },
};

interface Remedy {
  /** A plain restart runs every stage again, so all that it keeps is the keys. */
  reuses: boolean;
  apply(client: RestageClient, pipeline: string, input: { id: string }): Promise<Run>;
}

const REMEDIES: Record<string, Remedy> = {
  "rerun()": { reuses: true, apply: (client, _, { id }) => client.get(id).rerun() },
  'a start with onFailed: "rerun"': {
    reuses: true,
    apply: (client, pipeline, input) => client.start(pipeline, input, { id: input.id, onFailed: "rerun" }),
  },
  "a restart": { reuses: false, apply: (client, pipeline, input) => client.start(pipeline, input, { id: input.id }) },
};

function caseOf(id: string, failure: Failure, remedy: Remedy): Case {
  const { pipeline, refusedRound, code, responses, times } = failure;
  const input = { id, ...failure.input };
  return async (old) => {
    if (refusedRound) old.exhaustQuota(`${id} assist`, refusedRound);
    const run = await old.client.start(pipeline, input, { id });
    await expect(run.result()).rejects.toMatchObject({ code });

    return async ({ client, effects, billed }) => {
      const again = await remedy.apply(client, pipeline, input);

      expect((await again.result()).output).toEqual(failure.output(id));
      expect(timesAndKeys(effects(id))).toEqual(
        Object.fromEntries(
          Object.entries(times).map(([work, count]) => [id + work, [remedy.reuses ? count : expect.any(Number), 1]]),
        ),
      );
      expect(new Set(effects(id).map(({ key }) => key)).size).toBe(Object.keys(times).length);
      if (remedy.reuses) expect(billed(id)).toHaveLength(responses);
    };
  };
}

export const failedRuns: Record<string, Case> = Object.fromEntries(
  Object.entries(FAILURES).flatMap(([what, failure], row) =>
    Object.entries(REMEDIES).map(([how, remedy], column) => [
      `after ${what}, ${how} keeps the keys${remedy.reuses ? " and all that was finished" : ""}`,
      caseOf(`failed-${row}-${column}`, failure, remedy),
    ]),
  ),
);
