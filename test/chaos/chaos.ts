import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "restage/client";
import { type Simulator, startSimulator } from "restage/testing";
import { checkBill } from "./check-bill.js";
import { checkRun } from "./check-run.js";
import { BLOWS, type Blow, startCluster, TASK_QUEUE } from "./cluster.js";
import { type Dice, diceOf } from "./dice.js";
import { drive, type Outcome } from "./drive.js";
import { type Job, jobIdOf, planJobs, script } from "./workload.js";

const IN_FLIGHT = 40;
const RUNS_PER_BLOW = 40;

export interface ChaosOptions {
  seed: number;
  runs: number;
  breakResume: boolean;
  /** Gets the database, the workers' logs and the evidence. */
  dir: string;
}

/** Blows are paced by runs and not by the clock, so a seed deals the same ones, of every kind, on any machine. */
async function storm(
  jobs: Job[],
  dice: Dice,
  start: (job: Job) => Promise<Outcome>,
  strike: (kind: Blow["kind"], label: string) => Promise<void>,
): Promise<Outcome[]> {
  const blows = Math.max(BLOWS.length, Math.round(jobs.length / RUNS_PER_BLOW));
  const outcomes: Promise<Outcome>[] = [];
  const inFlight = new Set<Promise<unknown>>();
  for (let n = 0; n < blows; n++) {
    for (const job of jobs.slice(outcomes.length, Math.ceil((jobs.length * (n + 1)) / blows))) {
      if (inFlight.size >= IN_FLIGHT) await Promise.race(inFlight);
      const outcome = start(job).finally(() => inFlight.delete(outcome));
      inFlight.add(outcome);
      outcomes.push(outcome);
    }
    await strike(dice.shuffle(`blows ${Math.floor(n / BLOWS.length)}`, BLOWS)[n % BLOWS.length], `${n}`);
  }
  return Promise.all(outcomes);
}

/** A worker that woke late may still be cancelling a response of a run that has closed. */
async function untilQuiet(sim: Simulator) {
  for (let seen = -1, rounds = 0; seen !== sim.requests.length && rounds < 10; rounds++) {
    seen = sim.requests.length;
    await sleep(3_000);
  }
}

export async function runChaos({ seed, runs, breakResume, dir }: ChaosOptions) {
  const dice = diceOf(seed);
  const jobs = planJobs(dice, runs);
  await using sim = await startSimulator();
  const held = script(sim, dice, jobs);
  // For the watchers in this process, and inherited by the workers.
  Object.assign(process.env, { OPENAI_BASE_URL: sim.url, OPENAI_API_KEY: "watcher" });
  const cluster = await startCluster(dir, sim, dice, breakResume ? { CHAOS_BREAK_RESUME: "1" } : {});
  try {
    await using client = await connect({ address: cluster.address, taskQueue: TASK_QUEUE, onNoWorker: () => {} });
    const outcomes = await storm(jobs, dice, (job) => drive(client, job, held), cluster.strike);
    await untilQuiet(sim);

    const { ledger, requests } = sim;
    const { blows } = cluster;
    const bill = await checkBill(client, sim, blows);
    const billedFor = ({ id }: Job) => ledger.filter(({ request }) => jobIdOf(request) === id);
    const violations = [...outcomes.flatMap((each) => checkRun(each, billedFor(each.job))), ...bill.violations];
    const findings = { violations, window: bill.window, blows, outcomes, ledger, requests };
    for (const [name, records] of Object.entries(findings)) {
      writeFileSync(join(dir, `${name}.jsonl`), records.map((record) => `${JSON.stringify(record)}\n`).join(""));
    }
    return findings;
  } finally {
    await cluster.close();
  }
}

export type Findings = Awaited<ReturnType<typeof runChaos>>;
