import { EventEmitter, once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type LedgerEntry, type Simulator, startTemporal } from "restage/testing";
import { spawnWorker, type WorkerProcess } from "../support/spawn-worker.js";
import type { Dice } from "./dice.js";
import { callerOf } from "./provider.js";

const PIPELINES = new URL("./pipelines.mjs", import.meta.url);
const WORKERS = 3;
/** Orchestrators commonly kill a worker this long after SIGTERM. */
const GRACE_MS = 30_000;

import { broken, type Violation } from "./promises.js";

export const TASK_QUEUE = "chaos";
export const BLOWS = ["kill", "stop", "pause", "outage", "cut", "deploy", "block"] as const;

/** Something that was done to the system. Times are epoch milliseconds. */
export interface Blow {
  kind: (typeof BLOWS)[number];
  workers: string[];
  from: number;
  to: number;
  /** The workers that had to be killed, as SIGTERM did not end them. */
  hung: string[];
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** A worker's name, such as `worker-2.7`, starts with the number of its deploy. */
export const deployOf = (worker: string) => Number.parseInt(worker.replace("worker-", ""), 10);

export const isGenerating = ({ status }: LedgerEntry) => status === "queued" || status === "in_progress";

/** A Temporal server on a database in `dir`, three worker processes, and the ways to hurt them. */
export async function startCluster(dir: string, sim: Simulator, dice: Dice, env: Record<string, string>) {
  const dbFile = join(dir, "temporal.db");
  let server = await startTemporal({ dbFile });
  const { address } = server;
  const workers = new Map<string, WorkerProcess>();
  const blows: Blow[] = [];
  const mishaps: Violation[] = [];
  let hired = 0;
  /** The deploys of the oldest and the newest worker. They differ while one is under way. */
  const deploys = { oldest: 1, newest: 1 };
  const announcer = new EventEmitter().setMaxListeners(0);

  async function hire() {
    const name = `worker-${deploys.newest}.${++hired}`;
    const own = {
      TEMPORAL_ADDRESS: address,
      RESTAGE_TASK_QUEUE: TASK_QUEUE,
      CHAOS_WORKER: name,
      RIG_DIR: dir,
      CHAOS_DEPLOY: `${deploys.newest}`,
    };
    const worker = await spawnWorker(PIPELINES, { ...env, ...own });
    workers.set(name, worker);
    void worker.exitedByItself.then(() => mishaps.push(...broken("steady", name, ["it exited by itself"])));
  }

  async function dismiss(name: string) {
    await workers.get(name)?.kill();
    const log = workers.get(name)?.log() ?? "";
    writeFileSync(join(dir, `${name}.log`), log);
    mishaps.push(...broken("steady", name, log.match(/^\(node:\d+\) .*/gm) ?? []));
    workers.delete(name);
  }

  async function stop(name: string, blow: Blow) {
    if (await Promise.race([workers.get(name)?.terminate(), sleep(GRACE_MS, true, { ref: false })])) {
      blow.hung.push(name);
    }
    await dismiss(name);
  }

  /** A worker that is in the middle of an answer, if one turns up. A blow to an idle one shows nothing. */
  async function victim(label: string) {
    for (let tries = 0; tries < 500; tries++) {
      const busy = sim.ledger
        .filter((entry) => isGenerating(entry) && entry.chunks.length > 1)
        .map(({ request }) => callerOf(request.headers));
      const alive = busy.filter((name) => workers.has(name));
      if (alive.length > 0) return dice.pick(label, alive);
      await sleep(20);
    }
    return dice.pick(label, [...workers.keys()]);
  }

  /** A second worker dies at about the time when it may be reaping the first one's lease. */
  async function killAnother(label: string) {
    await sleep(dice.between(`second kill after ${label}`, 0, 1_700));
    const name = dice.pick(`second victim ${label}`, [...workers.keys()]);
    const blow: Blow = { kind: "kill", workers: [name], from: Date.now(), to: Date.now(), hung: [] };
    blows.push(blow);
    await dismiss(name);
    blow.to = Date.now();
  }

  async function strike(kind: Blow["kind"], label: string) {
    const name = await victim(`victim ${label}`);
    const worker = workers.get(name) as WorkerProcess;
    const blow: Blow = { kind, workers: [name], from: Date.now(), to: Date.now(), hung: [] };
    if (kind === "cut" || kind === "block") blow.workers = [];
    if (kind === "outage" || kind === "deploy") blow.workers = [...workers.keys()];
    blows.push(blow);

    if (kind === "cut") sim.dropConnections();
    else if (kind === "block") worker.signal("SIGALRM");
    else if (kind === "outage") {
      process.kill(server.pid as number, "SIGKILL");
      await server.exited;
      await sleep(dice.between(`outage ${label}`, 0, 3_000));
      server = await startTemporal({ dbFile, port: Number(address.split(":")[1]) });
    } else if (kind === "pause") {
      // From less than a heartbeat timeout to more than a successor waits for a late id.
      worker.pause();
      const [least, most] = dice.chance(`long pause ${label}`, 0.25) ? [19_000, 24_000] : [2_000, 9_000];
      await sleep(dice.between(`pause ${label}`, least, most));
      worker.wake();
    } else if (kind === "deploy") {
      deploys.newest++;
      await Promise.all(blow.workers.flatMap((each) => [stop(each, blow), hire()]));
      deploys.oldest++;
      announcer.emit("deployed");
    } else await (kind === "stop" ? stop(name, blow) : dismiss(name));
    blow.to = Date.now();
    if (kind === "kill" && dice.chance(`second kill ${label}`, 0.5)) await killAnother(label);
    while (workers.size < WORKERS) await hire();
  }

  async function close() {
    await Promise.all([...workers.keys()].map(dismiss));
    await server.close();
  }

  await Promise.all(Array.from({ length: WORKERS }, hire));
  return { address, blows, mishaps, deploys, nextDeploy: () => once(announcer, "deployed"), strike, close };
}
