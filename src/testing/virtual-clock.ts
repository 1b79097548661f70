import type { Client } from "@temporalio/client";
import type { Duration } from "@temporalio/common";
import pLimit from "p-limit";
import pMap from "p-map";
import { ignoreNotFound, REQUESTS_AT_ONCE } from "../client/open-runs.js";
import { checkKeys } from "../pipeline/checks.js";
import { toMs } from "../pipeline/policy.js";
import type { Report } from "../protocol/facts.js";
import { QUERY, SIGNAL, WORKFLOW } from "../protocol/wire.js";
import type { QuietRun, QuietRuns } from "./quiet-runs.js";

export interface SkipTimeOptions {
  /** A stage that has been at work for this long in real time counts as held, and time passes without it. Default 3 s. */
  heldAfter?: Duration;
}

/** A run that sleeps or has a timeout, and in how many milliseconds the first of those ends. */
interface TimedRun extends QuietRun {
  dueInMs: number;
}

/** Moves the clocks of all open runs together, from one deadline to the next. */
export class VirtualClock {
  /** By Temporal run id: the time that has been skipped since a root run began, and how much of it a run was told. */
  private readonly passed = new Map<string, number>();
  private readonly told = new Map<string, number>();
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly client: Client,
    private readonly quiet: QuietRuns,
  ) {}

  async skip(duration: Duration, options: SkipTimeOptions = {}): Promise<void> {
    checkKeys("skipTime()", options, ["heldAfter"]);
    const heldAfterMs = toMs("skipTime()", "heldAfter", options.heldAfter ?? "3s");
    let left = toMs("skipTime()", "duration", duration);
    await this.inTurn(async () => {
      for (;;) {
        const runs = await this.quiet.wait(this.client, heldAfterMs);
        if (left === 0) return;
        const timed = (await pMap(runs, (run) => this.withDeadline(run), { concurrency: REQUESTS_AT_ONCE })).flat();
        const step = timed.reduce((least, { dueInMs }) => Math.min(least, Math.max(1, dueInMs)), left);
        for (const root of new Set(runs.map(({ rootRunId }) => rootRunId))) add(this.passed, root, step);
        await this.advance(timed, step);
        left -= step;
      }
    });
  }

  /**
   * A run is told only of the time that passes while it waits, which is all that a duration needs. A sleep until a
   * given time is brought forward by the rest, such as what passed before a child started.
   */
  async correct(report: Report, runId: string, rootRunId: () => Promise<string>): Promise<Report> {
    const sleep = report.facts.find((fact) => fact.type === "sleeping");
    if (!sleep || sleep.forMs !== undefined || this.passed.size === 0) return report;
    const untold = (this.passed.get(await rootRunId()) ?? 0) - (this.told.get(runId) ?? 0);
    const facts = report.facts.map((fact) => (fact === sleep ? { ...sleep, until: sleep.until - untold } : fact));
    return { ...report, facts };
  }

  private async withDeadline(run: QuietRun): Promise<TimedRun[]> {
    const { workflowId, runId, type } = run.description;
    if (type === WORKFLOW.group) return [];
    if (run.isStuck) return [{ ...run, dueInMs: Number.POSITIVE_INFINITY }];
    const dueInMs = await this.client.workflow.getHandle(workflowId, runId).query<number | null>(QUERY.nextDeadline);
    return dueInMs === null ? [] : [{ ...run, dueInMs }];
  }

  /** A run that wakes may make its parent begin a new wait, which this step must not shorten. So it is told last. */
  private async advance(runs: TimedRun[], ms: number): Promise<void> {
    const turnOf = ({ dueInMs, prefix }: TimedRun): number => (dueInMs > ms ? 0 : prefix.split("/").length);
    const tell = async ({ description: { workflowId, runId } }: TimedRun): Promise<void> => {
      add(this.told, runId, ms);
      await this.client.workflow.getHandle(workflowId, runId).signal(SIGNAL.skipTime, ms).catch(ignoreNotFound);
    };
    for (const turn of [...new Set(runs.map(turnOf))].sort((a, b) => a - b)) {
      const ofTurn = runs.filter((run) => turnOf(run) === turn);
      await pMap(ofTurn, tell, { concurrency: REQUESTS_AT_ONCE });
    }
  }
}

function add(totals: Map<string, number>, key: string, ms: number): void {
  totals.set(key, (totals.get(key) ?? 0) + ms);
}
