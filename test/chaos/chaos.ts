import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import { connect } from "restage/client";
import { latch } from "../support/watch.js";
import { type Bill, checkAccounts, checkBill, checkShutdowns } from "./check-bill.js";
import { checkEffects, readEffects } from "./check-effects.js";
import { checkLeases } from "./check-leases.js";
import { checkReuse } from "./check-reuse.js";
import { checkRun } from "./check-run.js";
import { AFTERMATH_MS, checkStops, type TimedStop, timeStops } from "./check-stops.js";
import { BLOWS, type Cluster, startCluster, TASK_QUEUE } from "./cluster.js";
import { dataConverter } from "./codec.mjs";
import { type Dice, diceOf } from "./dice.js";
import { drive } from "./drive.js";
import { CALM_JOBS, type Job, planJobs } from "./jobs.js";
import { attribute } from "./paid-responses.js";
import { startProvider } from "./provider.js";
import type { Outcome } from "./seen-run.js";
import { jobIdOf } from "./workload.js";

const IN_FLIGHT = 40;
const RUNS_PER_BLOW = 40;

export interface ChaosOptions {
  seed: number;
  runs: number;
  breakResume: boolean;
  /** Gets the database, the workers' logs and the evidence. */
  dir: string;
}

type Start = (job: Job, untilDeploy: () => Promise<unknown>) => Promise<Outcome>;

/** Blows are paced by runs and not by the clock, so a seed deals the same ones, of every kind, on any machine. */
async function storm(jobs: Job[], dice: Dice, { strike, nextDeploy }: Cluster, start: Start): Promise<Outcome[]> {
  const blows = Math.max(BLOWS.length, Math.round(jobs.length / RUNS_PER_BLOW));
  const outcomes: Promise<Outcome>[] = [];
  const inFlight = new Set<Promise<unknown>>();
  const calm = latch();
  for (let n = 0; n < blows; n++) {
    for (const job of jobs.slice(outcomes.length, Math.ceil((jobs.length * (n + 1)) / blows))) {
      if (inFlight.size >= IN_FLIGHT) await Promise.race(inFlight);
      // A job that waits for a deploy gives up its place.
      const parked = latch();
      const outcome = start(job, () => {
        parked.release();
        return Promise.race([nextDeploy(), calm]);
      });
      const place = Promise.race([outcome, parked]).finally(() => inFlight.delete(place));
      inFlight.add(place);
      outcomes.push(outcome);
    }
    await strike(dice.shuffle(`blows ${Math.floor(n / BLOWS.length)}`, BLOWS)[n % BLOWS.length], `${n}`);
  }
  calm.release();
  return Promise.all(outcomes);
}

/** Cancels runs one at a time, beside one that is terminated and takes as long as they do together. */
async function calmStops({ blows }: Cluster, start: Start): Promise<Outcome[]> {
  await sleep(Math.max(0, ...blows.map(({ to }) => to + AFTERMATH_MS - Date.now())));
  return pMap(CALM_JOBS, (job) => start(job, async () => {}), { concurrency: 2 });
}

export const isEncrypted = (seed: number) => seed % 2 === 0;

export async function runChaos({ seed, runs, breakResume, dir }: ChaosOptions) {
  const dice = diceOf(seed);
  const jobs = planJobs(dice, runs);
  await using provider = await startProvider(dice, [...jobs, ...CALM_JOBS]);
  const { sim } = provider;
  // For the watchers in this process, and inherited by the workers.
  process.env.OPENAI_BASE_URL = sim.url;
  process.env.CHAOS_KEY = isEncrypted(seed) ? randomBytes(32).toString("hex") : "";
  writeFileSync(join(dir, "effects"), "");
  const cluster = await startCluster(dir, sim, dice, breakResume ? { CHAOS_BREAK_RESUME: "1" } : {});
  try {
    await using client = await connect({
      address: cluster.address,
      taskQueue: TASK_QUEUE,
      dataConverter: dataConverter(),
      onNoWorker: () => {},
    });
    const start: Start = (job, untilDeploy) => drive(job, { client, provider, cluster, dice, dir, untilDeploy });
    const outcomes = [...(await storm(jobs, dice, cluster, start)), ...(await calmStops(cluster, start))];
    await provider.untilQuiet();

    const { ledger, requests } = sim;
    const { blows } = cluster;
    const effects = readEffects(dir);
    const violations = [...checkShutdowns(blows), ...checkAccounts(provider), ...(await checkLeases(client))];
    const window: Bill["window"] = [];
    const stops: TimedStop[] = [];
    for (const outcome of outcomes) {
      const { job } = outcome;
      const billed = ledger.filter(({ request }) => jobIdOf(request) === job.id);
      const paid = await attribute(client, outcome, billed, provider);
      const bill = checkBill(job.id, paid, blows);
      window.push(...bill.window);
      stops.push(...timeStops(outcome, { paid, provider, blows, dir }));
      violations.push(
        ...outcome.runs.flatMap((run) => checkRun(job, run, billed)),
        ...bill.violations,
        ...checkReuse(outcome, paid),
        ...checkEffects(outcome, effects),
      );
    }
    violations.push(...checkStops(stops), ...cluster.mishaps);
    const slowIds = ledger.filter(({ request }) => provider.idDelayOf(request) > 1_000).map(({ id }) => id);
    const findings = { violations, window, blows, outcomes, ledger, requests, effects, slowIds, stops };
    for (const [name, records] of Object.entries(findings)) {
      writeFileSync(join(dir, `${name}.jsonl`), records.map((record) => `${JSON.stringify(record)}\n`).join(""));
    }
    return findings;
  } finally {
    await cluster.close();
  }
}

export type Findings = Awaited<ReturnType<typeof runChaos>>;
