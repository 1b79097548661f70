import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { SendOptions, Turn } from "restage/client";
import { attend, DEADLINE_MS, type World } from "./drive.js";
import type { Job } from "./jobs.js";
import { insist, type Outcome, pipelineOf } from "./seen-run.js";
import { type Episode, jobsOf, type SessionPlan } from "./session-plans.js";

/** All that its users saw of a session. */
export interface SeenSession {
  id: string;
  outcomes: Outcome[];
  /** Every sending that was confirmed, with the run that it was given. `after` counts the ones confirmed before it began. */
  sendings: { messageId: string; runId: string; after: number }[];
  turns: Turn[];
  failure?: string;
}

/** Takes a session through its episodes. It never rejects. */
export async function driveSession(plan: SessionPlan, world: World): Promise<SeenSession> {
  const { client, cluster, dir } = world;
  const seen: SeenSession = { id: plan.id, outcomes: [], sendings: [], turns: [] };
  const firstDeploy = cluster.deploys.newest;
  const patiently = <T>(call: () => Promise<T>) => insist(call, AbortSignal.timeout(DEADLINE_MS));

  /** A new handle each time, as a web server makes one for each request. */
  function handle(job?: Job) {
    const { oldest, newest } = cluster.deploys;
    const pipeline = job && job.watcher !== "history" ? pipelineOf(job, oldest, `${newest}`) : "agent";
    return client.session(pipeline, plan.id, { tags: { tenant: plan.id } });
  }

  async function send(job: Job, ifBusy?: SendOptions["ifBusy"]) {
    if (job.stop === "cancel in code") writeFileSync(join(dir, `${job.id}.waits`), "");
    const after = seen.sendings.length;
    const run = await patiently(() => handle(job).send(`${job.id} ${job.kind}`, { id: job.id, ifBusy }));
    seen.sendings.push({ messageId: job.id, runId: run.id, after });
    return run;
  }

  /** Sends a message and sees its turn to the end. `cancel` is what ends a turn that has a `stop`. */
  async function take(job: Job, ifBusy?: SendOptions["ifBusy"], cancel?: () => Promise<void>) {
    const outcome: Outcome = { job, runs: [] };
    seen.outcomes.push(outcome);
    await (await attend(outcome, world, { stop: job.stop }, () => send(job, ifBusy), cancel))();
  }

  async function play({ kind, jobs: [first, ...rest] }: Episode) {
    if (kind === "send") await take(first);
    else if (kind === "twice") await Promise.all([take(first), send(first)]);
    else if (kind === "stop") await take(first, "queue", () => handle().stop());
    else if (kind === "queue") {
      await send(first);
      await Promise.all([first, ...rest].map((job) => take(job)));
    } else {
      await take(first, "queue", async () => void (await send(rest[0], "interrupt")));
      // Sent again, it must not interrupt its own turn.
      await take(rest[0], "interrupt");
    }
  }

  try {
    for (const episode of plan.episodes) {
      const isLast = episode === plan.episodes.at(-1);
      if (isLast && plan.outlivesDeploy && cluster.deploys.oldest <= firstDeploy) await world.untilDeploy();
      await play(episode);
    }
    await send(jobsOf(plan)[0]);
    seen.turns = await patiently(() => handle().turns());
  } catch (error) {
    seen.failure = String(error);
  }
  return seen;
}
