// The runs of a seed, what the simulated model says to them, and what each must therefore return.
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Reply, SimulatedRequest, Simulator } from "restage/testing";
import type { Dice } from "./dice.js";

const KINDS = ["graph", "schema", "tools", "map", "chat"] as const;
const WATCHERS = ["history", "provider", "reconnecting"] as const;
const CANCEL_POINTS = ["start", "last request", "last request"] as const;
const WORDS = 10;
const NEVER = new Promise(() => {});

export interface Job {
  id: string;
  kind: (typeof KINDS)[number];
  live: boolean;
  /** Reads history alone, the provider as well, or both with a new connection every few events. */
  watcher: (typeof WATCHERS)[number];
  /** The last answer of such a run never ends by itself, so only a cancel can stop it. */
  cancel?: { after: (typeof CANCEL_POINTS)[number]; delayMs: number };
}

export function planJobs(dice: Dice, count: number): Job[] {
  return Array.from({ length: count }, (_, n) => ({
    id: `run-${n}`,
    kind: dice.shuffle(`kinds ${Math.floor(n / KINDS.length)}`, KINDS)[n % KINDS.length],
    live: dice.chance(`live ${n}`, 0.3),
    watcher: dice.pick(`watcher ${n}`, WATCHERS),
    cancel: dice.chance(`cancel ${n}`, 0.12)
      ? { after: dice.pick(`cancel after ${n}`, CANCEL_POINTS), delayMs: dice.between(`cancel delay ${n}`, 0, 1_000) }
      : undefined,
  }));
}

export const jobIdOf = (request: SimulatedRequest) => request.user.split(" ")[0];

/** Each word is marked with the response that wrote it, so that text spliced from two cannot pass for one. */
export const unmarked = (text: string) => text.replaceAll(/#\d+/g, "");

function words(prompt: string, mark = "") {
  const digest = createHash("sha256").update(unmarked(prompt)).digest("hex").slice(0, 6);
  return Array.from({ length: WORDS }, (_, n) => `${digest}-${n}${mark} `);
}

/** A run's output without its marks. For a chat it is the `content`. */
export function expectedOutput({ id, kind }: Job): unknown {
  const answer = (prompt: string) => words(prompt).join("");
  return {
    graph: answer(`${id} facts ${answer(`${id} outline`)}`),
    schema: { team: "billing", reason: answer(id) },
    tools: answer(`${id} act found-x found-y`),
    map: [answer(`${id} a note`), answer(`${id} b note`)],
    chat: answer(`${id} please`),
  }[kind];
}

function replyTo(request: SimulatedRequest, mark: string): { reply: Reply; last: boolean } {
  if (request.schema) {
    const last = request.user.includes("failed validation");
    return {
      reply: { json: { team: last ? "billing" : "sales", reason: words(jobIdOf(request), mark).join("") } },
      last,
    };
  }
  if (request.tools.length > 0 && request.round === 1) {
    return { reply: { toolCalls: ["x", "y"].map((key) => ({ name: "lookUp", arguments: { key } })) }, last: false };
  }
  const prompt = [request.user, ...request.toolResults.map(({ output }) => output)].join(" ");
  return { reply: { chunks: words(prompt, mark) }, last: !request.user.endsWith(" outline") };
}

/**
 * Scripts the simulator: the answers, 429s and 5xx on every kind of request, and responses that fail half way.
 * The set that it returns fills with the ids of the runs whose last answer now waits for its cancel.
 */
export function script(sim: Simulator, dice: Dice, jobs: Job[]): ReadonlySet<string> {
  const doomed = new Set(jobs.filter(({ cancel }) => cancel).map(({ id }) => id));
  const held = new Set<string>();
  const refusal = (label: string) =>
    dice.chance(`refuse ${label}`, 0.06)
      ? { status: dice.pick(`status ${label}`, [429, 429, 500, 502, 503]), retryAfterMs: 200 }
      : undefined;

  let reads = 0;
  sim.faults = { httpError: ({ kind }) => (kind === "create" ? undefined : refusal(`read ${reads++}`)) };

  let responses = 0;
  sim.reply((request) => {
    const label = `${unmarked(request.user)} ${request.round} ${request.metadata.restage_attempt}`;
    const httpError = refusal(label);
    if (httpError) return { httpError };
    const { reply, last } = replyTo(request, `#${responses++}`);
    // A provider takes a while to send the id, and that is the window in which a kill costs a response.
    const paced = {
      ...reply,
      chunkDelayMs: reply.chunks ? 100 : 20,
      holdId: sleep(dice.between(`id ${label}`, 0, 150)),
    };
    if (last && doomed.has(jobIdOf(request))) {
      held.add(jobIdOf(request));
      return { ...paced, hold: { afterChunks: 4, until: NEVER } };
    }
    if (dice.chance(`fail ${label}`, 0.03)) return { ...paced, streamError: { code: "server_error", afterChunks: 3 } };
    return paced;
  });
  return held;
}
