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
import { checkSession } from "./check-session.js";
import { AFTERMATH_MS, checkStops, type TimedStop, timeStops } from "./check-stops.js";
import { BLOWS, type Cluster, startCluster, TASK_QUEUE } from "./cluster.js";
import { dataConverter } from "./codec.mjs";
import { type Dice, diceOf } from "./dice.js";
import { drive } from "./drive.js";
import { driveSession, type SeenSession } from "./drive-session.js";
import { CALM_JOBS, type Job, planJobs } from "./jobs.js";
import { attribute } from "./paid-responses.js";
import { startProvider } from "./provider.js";
import type { Outcome } from "./seen-run.js";
import { jobsOf, planSessions, type SessionPlan } from "./session-plans.js";
import { isSummary, jobIdOf } from "./workload.js";

const IN_FLIGHT = 40;
const RUNS_PER_BLOW = 40;
const SESSIONS_PER_BLOW = 2;

export interface ChaosOptions {
  seed: number;
  runs: number;
  breakResume: boolean;
  /** Gets the database, the workers' logs and the evidence. */
  dir: string;
}

type Start = (job: Job, untilDeploy: () => Promise<unknown>) => Promise<Outcome>;
type Converse = (plan: SessionPlan, untilDeploy: () => Promise<unknown>) => Promise<SeenSession>;

/** Blows are paced by runs and not by the clock, so a seed deals the same ones, of every kind, on any machine. */
async function storm(
  { jobs, plans }: { jobs: Job[]; plans: SessionPlan[] },
  dice: Dice,
  { strike, nextDeploy }: Cluster,
  { start, converse }: { start: Start; converse: Converse },
) {
  const blows = Math.max(BLOWS.length, Math.round(jobs.length / RUNS_PER_BLOW));
  const outcomes: Promise<Outcome>[] = [];
  const inFlight = new Set<Promise<unknown>>();
  const sessions: Promise<SeenSession>[] = [];
  const calm = latch();
  const untilDeploy = () => Promise.race([nextDeploy(), calm]);
  for (let n = 0; n < blows; n++) {
    const due = n === blows - 1 ? plans.length : SESSIONS_PER_BLOW * (n + 1);
    sessions.push(...plans.slice(sessions.length, due).map((plan) => converse(plan, untilDeploy)));
    for (const job of jobs.slice(outcomes.length, Math.ceil((jobs.length * (n + 1)) / blows))) {
      if (inFlight.size >= IN_FLIGHT) await Promise.race(inFlight);
      // A job that waits for a deploy gives up its place.
      const parked = latch();
      const outcome = start(job, () => {
        parked.release();
        return untilDeploy();
      });
      const place = Promise.race([outcome, parked]).finally(() => inFlight.delete(place));
      inFlight.add(place);
      outcomes.push(outcome);
    }
    await strike(dice.shuffle(`blows ${Math.floor(n / BLOWS.length)}`, BLOWS)[n % BLOWS.length], `${n}`);
  }
  calm.release();
  return { outcomes: await Promise.all(outcomes), sessions: await Promise.all(sessions) };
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
  const plans = planSessions(dice, runs);
  await using provider = await startProvider(dice, [...jobs, ...plans.flatMap(jobsOf), ...CALM_JOBS]);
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
    const world = { client, provider, cluster, dice, dir };
    const start: Start = (job, untilDeploy) => drive(job, { ...world, untilDeploy });
    const converse: Converse = (plan, untilDeploy) => driveSession(plan, { ...world, untilDeploy });
    const { outcomes, sessions } = await storm({ jobs, plans }, dice, cluster, { start, converse });
    outcomes.push(...sessions.flatMap((session) => session.outcomes), ...(await calmStops(cluster, start)));
    await provider.untilQuiet();

    const { ledger, requests } = sim;
    const { blows } = cluster;
    const effects = readEffects(dir);
    const violations = [...checkShutdowns(blows), ...checkAccounts(provider), ...(await checkLeases(client))];
    const window: Bill["window"] = [];
    const stops: TimedStop[] = [];
    for (const outcome of outcomes) {
      const { job } = outcome;
      const billed = ledger.filter(({ request }) =>
        isSummary(request) ? request.metadata.restage_run === outcome.runs[0].id : jobIdOf(request) === job.id,
      );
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
    violations.push(
      ...sessions.flatMap((session) => checkSession(session, ledger)),
      ...checkStops(stops),
      ...cluster.mishaps,
    );
    const slowIds = ledger.filter(({ request }) => provider.idDelayOf(request) > 1_000).map(({ id }) => id);
    const findings = { violations, window, blows, outcomes, sessions, ledger, requests, effects, slowIds, stops };
    for (const [name, records] of Object.entries(findings)) {
      writeFileSync(join(dir, `${name}.jsonl`), records.map((record) => `${JSON.stringify(record)}\n`).join(""));
    }
    return findings;
  } finally {
    await cluster.close();
  }
}

export type Findings = Awaited<ReturnType<typeof runChaos>>;
