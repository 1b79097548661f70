import type { RestageClient, Run, RunStatus } from "../client/index.js";
import { ignoreNotFound } from "../client/open-runs.js";
import { StageError } from "../protocol/stage-error.js";
import type { PipelineDescription } from "../protocol/wire.js";
import type { Outcome, Position, RowKey, StoredLine } from "./result-line.js";
import type { ResultsFile } from "./results-file.js";
import {
  redoNumber,
  rowRunId,
  simulatedRedo,
  standingOf,
  type VersionChoice,
  versionsDiffer,
  wouldLoseRealAnswer,
} from "./versions.js";

export interface RowToRun extends Position {
  input: unknown;
  key: RowKey;
  /** The row's latest line in the results file. */
  earlier?: StoredLine;
}

export interface RowContext {
  client: RestageClient;
  pipeline: PipelineDescription;
  results: ResultsFile;
  onNewVersion?: VersionChoice;
  /** Once it fires, no run is started and nothing is recorded. */
  signal: AbortSignal;
  notice(text: string): void;
}

/** Gets each row its outcome, from a run that an earlier command left or from a new one. */
export class RowRunner {
  private readonly served = new Map<string, Promise<boolean>>();

  constructor(private readonly context: RowContext) {}

  /** Records the row's outcome and returns it. Throws only for what is no fault of the row, such as an outage. */
  async run(row: RowToRun): Promise<Outcome> {
    const { pipeline, results, onNewVersion, signal } = this.context;
    const { earlier } = row;
    const isRedo = earlier?.status === "completed" && standingOf(earlier, pipeline) === "other-version";
    let replaced: Pick<Outcome, "runId"> | undefined = isRedo ? earlier : undefined;
    for (let redo = redoNumber(earlier?.runId) + (isRedo ? 1 : 0); ; redo++) {
      const outcome = await this.outcomeOf(row, rowRunId(results.batch, row.key, redo), replaced?.runId);
      signal.throwIfAborted();
      const isOld = outcome.status === "completed" && standingOf(outcome, pipeline) === "other-version";
      if (outcome.status === "failed" && replaced) results.recordFailedRedo(row, outcome);
      else results.record(row, row.key, outcome);
      if (!isOld || onNewVersion === "keep") return outcome;
      if (!onNewVersion) throw versionsDiffer("runs", [outcome.version ?? ""], pipeline);
      if (wouldLoseRealAnswer(outcome, pipeline)) throw simulatedRedo();
      replaced = outcome;
    }
  }

  /** The run that an earlier command started under this id, if Temporal still has it. */
  async find(runId: string): Promise<RunStatus | undefined> {
    const { client, results } = this.context;
    return results.isNew ? undefined : client.get(runId).status().catch(ignoreNotFound);
  }

  /** The outcome under one run id. It is of another version only if an earlier command's run completed. */
  private async outcomeOf(row: RowToRun, runId: string, replacedRunId: string | undefined): Promise<Outcome> {
    const { client, pipeline, signal } = this.context;
    const { id, version } = pipeline;
    const found = await this.find(runId);
    if (found && found.version !== version && (found.state === "running" || found.state === "completed")) {
      const outcome = await this.collect(found);
      if (outcome.status === "completed" && standingOf(outcome, pipeline) !== "simulated") return outcome;
    }

    // Starting an id again joins the run that is in flight, or keeps the finished work of one that failed.
    const start = (): Promise<Run> => client.start(id, row.input, { id: runId, version, onFailed: "rerun" });
    const rerun = async (source: string): Promise<Run> =>
      (await client.get(source).rerun({ id: runId, version }).catch(ignoreNotFound)) ?? start();
    signal.throwIfAborted();
    const outcome = await this.settle(runId, version, replacedRunId && !found ? rerun(replacedRunId) : start());
    if (outcome.status === "failed" || standingOf(outcome, pipeline) !== "simulated") return outcome;

    // A simulated run was in flight and has been joined. Now that it has completed, its id starts afresh.
    signal.throwIfAborted();
    const again = await this.settle(runId, version, start());
    if (again.status === "failed" || !again.simulated) return again;
    const message = "A worker that uses a simulator answered, although others on the task queue are real. Stop it.";
    return { version, runId, simulated: true, status: "failed", error: { code: "simulated", message } };
  }

  /** Waits for a run that is not known to be of today's version, and labels its outcome with the version it had. */
  private async collect({ id, state, version, usage }: RunStatus): Promise<Outcome> {
    const { client, pipeline, onNewVersion } = this.context;
    const run = client.get(id);
    if (state === "running" && version !== undefined) {
      const standing = standingOf({ version, simulated: usage.simulated }, pipeline);
      if (standing === "other-version" && !onNewVersion) throw versionsDiffer("runs", [version], pipeline);
      if (!(await this.isServed(version))) await run.cancel();
    }
    const outcome = await this.settle(id, version, run);
    // A run has no version until a worker has planned it.
    return { ...outcome, version: version ?? (await run.status()).version };
  }

  /** Whether a worker has the version. If none has, its runs would only wait and then fail. */
  private isServed(version: string): Promise<boolean> {
    const { client, pipeline, notice } = this.context;
    const ask = async (): Promise<boolean> => {
      try {
        await client.describe(pipeline.id, { version });
        return true;
      } catch (error) {
        if (!StageError.is(error) || error.code !== "unknown_pipeline") throw error;
        notice(`No worker has version "${version}". Its unfinished runs are cancelled, and their rows run again.`);
        return false;
      }
    };
    const served = this.served.get(version) ?? ask();
    this.served.set(version, served);
    return served;
  }

  private async settle(runId: string, version: string | undefined, run: Run | Promise<Run>): Promise<Outcome> {
    try {
      const { output, usage } = await (await run).result({ signal: this.context.signal });
      return { version, runId, simulated: usage.simulated || undefined, status: "completed", output, usage };
    } catch (error) {
      if (!StageError.is(error)) throw error;
      const { code, message, stage, usage } = error;
      const simulated = usage?.simulated || undefined;
      return { version, runId, simulated, status: "failed", error: { code, message, stage }, usage };
    }
  }
}
