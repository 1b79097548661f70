import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { execaNode } from "execa";
import { type Reply, type SimulatedRequest, startSimulator } from "restage/testing";
import { inject } from "vitest";
import { latch } from "../support/watch.js";
import { oldRelease } from "./old-release.js";

interface Effect {
  id: string;
  work: string;
  key: string;
  /** What "restage" resolved to in the worker. */
  release: string;
}

/** A promise to users: what is done under release 0.1, and then what must hold after the upgrade. */
export type Case = (old: Release) => Promise<(today: Release) => Promise<void>>;

export type Release = Awaited<ReturnType<Awaited<ReturnType<typeof startDeployment>>["startOld"]>>;

/** What the simulated model says to a prompt, once it has no more tools to call. */
export const answerTo = (prompt: string) => `An answer to ${prompt} in a few words.`;

/** A model with tools refunds 1 and 2 in its first round, and 3 in its second. */
function replyTo({ user, tools, round, toolResults }: SimulatedRequest): Reply {
  const amounts = tools.length > 0 ? [[1, 2], [3]][round - 1] : undefined;
  if (amounts) return { toolCalls: amounts.map((amount) => ({ name: "refund", arguments: { amount } })) };
  return { text: answerTo([user, ...toolResults.map(({ output }) => output)].join(", ")) };
}

/** One task queue, provider and payload folder, served by release 0.1 and then by today's code. */
export async function startDeployment() {
  const oldFolder = await oldRelease();
  const { address } = inject("temporal");
  const taskQueue = `upgrade-${randomUUID()}`;
  const dir = mkdtempSync(join(tmpdir(), "restage-test-"));
  writeFileSync(join(dir, "effects"), "");
  const upgraded = latch();
  const twists = new Map<string, Reply>();
  const sim = await startSimulator({
    reply: (request) => ({ ...replyTo(request), ...twists.get(`${request.user} ${request.round}`) }),
  });
  const env = {
    TEMPORAL_ADDRESS: address,
    RESTAGE_TASK_QUEUE: taskQueue,
    RESTAGE_PAYLOAD_DIR: join(dir, "payloads"),
    OPENAI_BASE_URL: sim.url,
    OPENAI_API_KEY: "sk-test",
    RIG_DIR: dir,
  };
  const cleanups: (() => unknown)[] = [() => rmSync(dir, { recursive: true }), () => sim.close()];

  const isOf = (id: string, other: string) => other === id || other.startsWith(`${id}.`);
  function effects(id: string): Effect[] {
    const lines = readFileSync(join(dir, "effects"), "utf8").split("\n").filter(Boolean);
    return lines.map((line) => JSON.parse(line)).filter((effect) => isOf(id, effect.id));
  }

  /** A worker, a client and a command line, all from the package in `folder`. */
  async function start(folder: string) {
    const options = { cwd: folder, env, nodeOptions: [], reject: false };
    const worker = execaNode("test/support/worker-process.mjs", ["test/upgrade/pipelines.mjs"], {
      ...options,
      stderr: "inherit",
    });
    const kill = async () => {
      worker.kill("SIGKILL");
      await worker;
    };
    cleanups.push(kill);
    await worker.getOneMessage();
    const entry = pathToFileURL(join(folder, "dist/src/client/index.js")).href;
    const { connect }: typeof import("restage/client") = await import(entry);
    const client = await connect({ address, taskQueue, onNoWorker: () => {} });
    cleanups.push(() => client.close());

    return {
      folder,
      dir,
      client,
      kill,
      restage: (...args: string[]) => execaNode("dist/src/cli/main.js", args, { ...options, all: true }),
      /** What the stages and tools of a run and of its items did, in order. */
      effects,
      /** The responses that were paid for by a run and its items. */
      billed: (id: string) => sim.ledger.filter(({ request }) => isOf(id, request.user.split(" ")[0])),
      /** The answer stops half way until today's worker is up. */
      hold: (prompt: string, round: number) =>
        twists.set(`${prompt} ${round}`, { hold: { afterChunks: 3, until: upgraded } }),
      /** The request is refused until the upgrade. */
      exhaustQuota: (prompt: string, round: number) =>
        twists.set(`${prompt} ${round}`, { httpError: { status: 429, code: "insufficient_quota" } }),
    };
  }

  return {
    startOld: () => start(oldFolder),
    async startToday() {
      twists.clear();
      writeFileSync(join(dir, "upgraded"), "");
      const today = await start(resolve(import.meta.dirname, "../.."));
      upgraded.release();
      return today;
    },
    async close() {
      for (const cleanup of cleanups.reverse()) await cleanup();
    },
  };
}

/** How often each piece of work was run, and under how many keys: `{ "run-1 charge": [2, 1] }`. */
export function timesAndKeys(effects: Effect[]): Record<string, [times: number, keys: number]> {
  const labelOf = ({ id, work }: Effect) => `${id} ${work}`;
  return Object.fromEntries(
    effects.map((effect) => {
      const keys = effects.filter((other) => labelOf(other) === labelOf(effect)).map(({ key }) => key);
      return [labelOf(effect), [keys.length, new Set(keys).size]];
    }),
  );
}
