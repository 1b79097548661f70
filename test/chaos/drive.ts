import { randomUUID } from "node:crypto";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { WorkflowNotFoundError } from "@temporalio/client";
import { StageError } from "restage";
import type { RestageClient, Run } from "restage/client";
import { ofKind, until } from "../support/watch.js";
import { approver } from "./approver.js";
import { SLACK_MS, TERMINATE_MS } from "./check-stops.js";
import { type Cluster, isGenerating } from "./cluster.js";
import type { Dice } from "./dice.js";
import { type Job, RERUN_FROM } from "./jobs.js";
import { savedInTime } from "./paid-responses.js";
import type { Provider } from "./provider.js";
import { eventsOf, insist, type Outcome, pipelineOf, type SeenRun } from "./seen-run.js";

/** A run that takes longer than this is stuck. */
export const DEADLINE_MS = 240_000;

export interface World {
  client: RestageClient;
  provider: Provider;
  cluster: Cluster;
  dice: Dice;
  dir: string;
  untilDeploy(): Promise<unknown>;
}

/** Does to a run what its `stop` says, as far as that is up to its user. */
async function interrupt(run: Pick<Run, "id" | "cancel">, job: Job, seen: SeenRun, world: World, signal: AbortSignal) {
  const { client, provider, dir } = world;
  const { stop, events, runId } = seen;
  const reached = (condition: () => unknown) =>
    until(() => events.at(-1)?.kind === "pipeline:end" || condition(), DEADLINE_MS);
  if (stop === "hold" || stop === "terminate") {
    // No event announces the response of a tool loop while it is being written.
    await reached(async () => {
      const open = provider.heldFor(job.id).filter(isGenerating);
      if (open.length === 0) return false;
      await sleep(200);
      const saved = await insist(() => savedInTime(client, run.id, runId), signal);
      // An id that came after a take-over is not saved in time, but a worker then reads its response.
      const read = provider.accesses.filter(({ caller }) => caller.startsWith("worker-"));
      return open.some(({ id }) => saved.includes(id) || read.some(({ responseId }) => responseId === id));
    });
  }
  if (stop !== "terminate" && !stop?.startsWith("cancel")) return;
  if (stop === "cancel in code") await reached(() => existsSync(join(dir, `${job.id}.waiting`)));
  if (stop === "cancel at last request") await reached(() => provider.heldFor(job.id).length > 0);
  if (stop === "cancel at question") await reached(() => ofKind(events, "stage:approval-requested").length > 0);
  await sleep(job.cancelDelayMs);
  seen.stoppedAt = Date.now();
  if (stop !== "terminate") return insist(() => run.cancel(), signal);
  await insist(() => client.temporal.workflow.getHandle(run.id).terminate().catch(unlessClosed), signal);
  // If its reader is lost meanwhile, a terminated run's response goes on to its end.
  await until(() => !provider.heldFor(job.id).some(isGenerating), TERMINATE_MS + SLACK_MS).catch(() => {});
  provider.release(job.id);
}

function unlessClosed(error: unknown) {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

/** Sends a booking's event, early or late, and then again as webhooks do. A second run has to keep it. */
async function pay(run: Run, { id, cancelDelayMs }: Job, signal: AbortSignal) {
  await sleep(3 * cancelDelayMs);
  for (let sent = 0; sent < 2; sent++) await insist(() => run.send("paid", `paid by ${id}`), signal);
}

/**
 * Begins a run, watches it and answers its questions. Gives a wait for its end once it has been interrupted. `cancel`
 * takes the place of the run's own.
 */
export async function attend(
  { job, runs }: Outcome,
  world: World,
  own: Partial<SeenRun>,
  begin: () => Promise<Run>,
  cancel?: () => Promise<void>,
) {
  const { client, cluster, dice } = world;
  const signal = AbortSignal.timeout(DEADLINE_MS);
  const { oldest, newest } = cluster.deploys;
  const seen: SeenRun = { ...own, startedAt: Date.now(), deploys: [oldest, newest], events: [], answers: [] };
  const [before] = runs;
  runs.push(seen);
  const fail = (error: unknown) => {
    seen.failure = { code: StageError.is(error) ? error.code : undefined, message: String(error) };
  };

  async function watch(run: Run) {
    const answer = approver(run, seen, before, dice, signal);
    let answering = Promise.resolve();
    try {
      for await (const event of eventsOf(run, job, signal)) {
        seen.events.push(event);
        const ignored = event.kind !== "stage:approval-requested" || seen.stop === "cancel at question";
        if (!ignored) answering = answering.then(() => answer(event));
      }
    } catch (error) {
      seen.watcherError = `${error} ${(error as Error).cause ?? ""}`;
    }
    await answering;
  }

  let watching: Promise<void> | undefined;
  let run: Run | undefined;
  try {
    const begun = await insist(begin, signal);
    run = begun;
    seen.id = begun.id;
    seen.runId = (await insist(() => client.temporal.workflow.getHandle(begun.id).describe(), signal)).runId;
    watching = watch(begun);
    if (job.kind === "booking" && runs.length === 1) await pay(begun, job, signal);
    await interrupt(cancel ? { id: begun.id, cancel } : begun, job, seen, world, signal);
  } catch (error) {
    fail(error);
  }

  return async () => {
    // `result()` would follow a held run through its reset, and say nothing of the run itself.
    if (seen.stop === "hold") seen.failure ??= { code: "terminated", message: "It was reset." };
    else if (!seen.failure) await run?.result({ signal }).then((result) => Object.assign(seen, { result }), fail);
    await watching;
    seen.deploys[1] = cluster.deploys.newest;
  };
}

/** The request's id makes it safe to repeat. */
async function reset({ temporal }: RestageClient, { id = "", runId }: SeenRun, toStart: boolean, requestId: string) {
  const { events } = await temporal.workflow.getHandle(id, runId).fetchHistory();
  const tasks = events?.filter((event) => event.workflowTaskCompletedEventAttributes);
  await temporal.workflowService.resetWorkflowExecution({
    namespace: "default",
    workflowExecution: { workflowId: id, runId },
    workflowTaskFinishEventId: tasks?.at(toStart ? 0 : -1)?.eventId,
    reason: "chaos",
    requestId,
  });
}

/** Takes a job through its first run and, if it has a remedy, its second. It never rejects. */
export async function drive(job: Job, world: World): Promise<Outcome> {
  const { client, provider, cluster, dir } = world;
  const { id, kind, live, stop, remedy } = job;
  const outcome: Outcome = { job, runs: [] };
  const input = kind === "chat" ? { query: id } : { id };
  const tags = kind === "booking" ? { tenant: id } : undefined;
  const pipeline = (version: string) =>
    job.watcher === "history" ? undefined : pipelineOf(job, cluster.deploys.oldest, version);
  const start = (version: string | undefined, onFailed?: "rerun") =>
    client.start((version && pipeline(version)) ?? kind, input, { id, live, version, onFailed, tags });

  const marker = join(dir, `${id}.throws`);
  if (stop === "throw") writeFileSync(marker, "");
  if (stop === "cancel in code") writeFileSync(join(dir, `${id}.waits`), "");
  // Without a version, the worker that plans the run chooses it.
  const first = job.watcher === "history" && !remedy ? undefined : `${cluster.deploys.oldest}`;
  const untilFirstEnds = await attend(outcome, world, { stop, version: first }, () => start(first));
  if (stop !== "hold") await untilFirstEnds();
  const [before] = outcome.runs;
  if (!remedy || !first || before.result || (before.failure && !before.failure.code)) return outcome;

  if (job.afterDeploy) await world.untilDeploy();
  rmSync(marker, { force: true });
  provider.mend(id);
  const keepsVersion = remedy === "rerun in place" || remedy.startsWith("reset");
  const version = keepsVersion ? first : `${cluster.deploys.oldest}`;
  const requestId = randomUUID();
  const untilSecondEnds = await attend(outcome, world, { remedy, version }, async () => {
    if (remedy === "restart") return start(version);
    if (remedy === "rerun in place") return start(version, "rerun");
    const handle = client.get(id, pipeline(version));
    if (!remedy.startsWith("reset")) {
      const from = remedy === "rerun from" ? RERUN_FROM[kind]?.from : undefined;
      return handle.rerun({ id: `${id}-again`, version, from });
    }
    await reset(client, before, remedy === "reset to start", requestId);
    return handle;
  });
  if (stop === "hold") {
    await untilFirstEnds();
    provider.release(id);
  }
  await untilSecondEnds();
  return outcome;
}
