import { type Child, startChild } from "../harness/child.js";
import { type Ask, withDeployment } from "../harness/deployment.js";
import { inRepository } from "../harness/programs.js";
import { percentile } from "../harness/waiting.js";
import { answerOf, type Figures, type Row } from "./row.js";

/** One of the workflows that a session goes through as it continues as new. */
type Workflow = { workflowId: string; runId: string };
type TimedTurn = { ms: number; runBytes: number; parent: Workflow };

const CHATS = { inTemporal: "Temporal alone", inStore: "with a store" };

type SessionClient = Child<{
  firstWordMs(ask: Ask, sessionId?: string): number;
  turn(chat: string, sessionId: string, ask: Ask): TimedTurn;
  historyBytes(workflow: Workflow): number;
}>;

const WARM_UP_ROUNDS = 10;

function withSessionClient(use: (client: SessionClient) => Promise<Figures>): Promise<Figures> {
  return withDeployment(
    "restage",
    async ({ env }) => {
      await using client: SessionClient = await startChild(inRepository("bench/sessions/client-process.mjs"), [], env);
      return await use(client);
    },
    { workerModule: inRepository("bench/sessions/worker.mjs"), limitMs: 3_600_000 },
  );
}

/** The three take turns, so that a change in the machine's load falls on all alike. */
export const firstWord: Row = {
  contenders: ["restage"],
  measure: (_, quick) =>
    withSessionClient(async (client) => {
      const time = (sessionId?: string) => client.call("firstWordMs", answerOf("first-word", 0.4), sessionId);
      const rounds: { run: number; ongoing: number; fresh: number }[] = [];
      const [warmUp, count] = quick ? [1, 3] : [WARM_UP_ROUNDS, 41];
      while (rounds.length < warmUp + count) {
        rounds.push({ run: await time(), ongoing: await time("ongoing"), fresh: await time(crypto.randomUUID()) });
      }
      const median = (way: keyof (typeof rounds)[number]): number =>
        percentile(
          rounds.slice(warmUp).map((round) => round[way]),
          0.5,
        );
      return {
        "`start` of a one-stage run, p50 (ms)": median("run"),
        "`send` in an ongoing session, p50 (ms)": median("ongoing"),
        "`send` in a new session, p50 (ms)": median("fresh"),
        "ongoing session to run (×)": median("ongoing") / median("run"),
        "new session to run (×)": median("fresh") / median("run"),
      };
    }),
};

/**
 * What a turn costs. Its time is the mean of those within `reach` of it. Its history is the mean over the workflow that
 * ran it, so that it bears its share of the state that continuing as new carries in and out.
 */
async function costAround(client: SessionClient, turns: TimedTurn[], number: number, reach: number) {
  const parent = turns[number - 1]?.parent;
  if (!parent) throw new Error(`There was no turn ${number}.`);
  const mean = (some: TimedTurn[], field: "ms" | "runBytes") =>
    some.reduce((sum, turn) => sum + turn[field], 0) / some.length;
  const siblings = turns.filter((turn) => turn.parent.runId === parent.runId);
  const sessionBytes = (await client.call("historyBytes", parent)) / siblings.length;
  const ms = mean(turns.slice(number - reach, number + reach), "ms");
  return { ms, sessionBytes, bytes: mean(siblings, "runBytes") + sessionBytes };
}

function isPast(turns: TimedTurn[], number: number, reach: number): boolean {
  return turns.length >= number + reach && turns.at(-1)?.parent.runId !== turns[number - 1]?.parent.runId;
}

/**
 * Short messages and instant answers, under a history budget that is full before the early turn. That turn is a second
 * session's, which alternates with the long one, so that both meet the same worker and the same load.
 */
export const longSession: Row = {
  contenders: ["restage"],
  measure: (_, quick) =>
    withSessionClient(async (client) => {
      const [early, late, reach] = quick ? [5, 70, 2] : [50, 1_000, 28];
      const figures: Figures = {};
      for (const [chat, title] of Object.entries(CHATS)) {
        const turnIn = (sessionId: string) => client.call("turn", chat, sessionId, { tag: "long", chunks: 40 });
        const young: TimedTurn[] = [];
        const old: TimedTurn[] = [];
        while (old.length < late - early) old.push(await turnIn("old"));
        while (!isPast(young, early, reach) || !isPast(old, late, reach)) {
          young.push(await turnIn("young"));
          old.push(await turnIn("old"));
        }
        const first = await costAround(client, young, early, reach);
        const last = await costAround(client, old, late, reach);
        for (const [number, cost] of [[early, first] as const, [late, last] as const]) {
          figures[`${title}, turn ${number}: time (ms)`] = cost.ms;
          figures[`${title}, turn ${number}: history (bytes)`] = cost.bytes;
          figures[`${title}, turn ${number}: of that, the session's own (bytes)`] = cost.sessionBytes;
        }
        figures[`${title}: growth in time (×)`] = last.ms / first.ms;
        figures[`${title}: growth in history (×)`] = last.bytes / first.bytes;
      }
      return figures;
    }),
};
