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
 * What a turn costs, as the mean over all the turns of the workflow that ran it. Each thereby bears its share of that
 * workflow's history, with the state that continuing as new carries in and out.
 */
async function costAround(client: SessionClient, turns: TimedTurn[], number: number) {
  const parent = turns[number - 1]?.parent;
  if (!parent) throw new Error(`There was no turn ${number}.`);
  const siblings = turns.filter((turn) => turn.parent.runId === parent.runId);
  const mean = (field: "ms" | "runBytes") => siblings.reduce((sum, turn) => sum + turn[field], 0) / siblings.length;
  const sessionBytes = (await client.call("historyBytes", parent)) / siblings.length;
  return { ms: mean("ms"), sessionBytes, bytes: mean("runBytes") + sessionBytes };
}

/** Short messages and instant answers, under a history budget that is full before the early turn. */
export const longSession: Row = {
  contenders: ["restage"],
  measure: (_, quick) =>
    withSessionClient(async (client) => {
      const [early, late] = quick ? [5, 80] : [50, 1_000];
      const figures: Figures = {};
      for (const [chat, title] of Object.entries(CHATS)) {
        const turnIn = (sessionId: string) => client.call("turn", chat, sessionId, { tag: "long", chunks: 40 });
        // A cold worker would make the early turns look slow.
        for (let turn = 0; turn < early; turn++) await turnIn("warm-up");
        const turns: TimedTurn[] = [];
        while (turns.length < late || turns.at(-1)?.parent.runId === turns[late - 1]?.parent.runId) {
          turns.push(await turnIn("long"));
        }
        const [first, last] = [await costAround(client, turns, early), await costAround(client, turns, late)];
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
