import type { Context } from "@temporalio/activity";
import type { WorkflowHandle } from "@temporalio/client";
import type { Fact, Report } from "../../src/protocol/facts.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { PAGE_BYTES } from "../../src/protocol/limits.js";
import { reportSignal } from "../../src/protocol/wire.js";
import { abortable, retryWhileUnavailable } from "../../src/temporal/retries.js";
import { Requeue } from "./requeue.js";

/** The run could not be signalled or queried. That is no failure of the stage. */
export class RunUnreachable extends Requeue {
  constructor(message: string, { cause }: ErrorOptions = {}) {
    super("run_unreachable", message, { patienceMs: 600_000 });
    this.cause = cause;
  }
}

export function runOf({ info }: Context): { workflowId: string; runId: string } {
  if (!info.workflowExecution) throw new Error("Restage's activities run only as part of a pipeline.");
  return info.workflowExecution;
}

/** Calls the activity's run. The SDK would abort the call when the activity is cancelled, which is when an id must still get through. */
export function callRun<T>(context: Context, call: (run: WorkflowHandle) => Promise<T>): Promise<T> {
  const { client } = context;
  const { workflowId, runId } = runOf(context);
  return abortable(client, undefined, () => call(client.workflow.getHandle(workflowId, runId)));
}

/** An execution's facts on their way to the workflow. They arrive in order: by signal, or with the result. */
export class Outbox {
  /** Not signalled until the next flush. A step's last facts stay here: they count only if its result does. */
  private held: Fact[] = [];
  /** One entry for each flush. The facts of an entry are never parted. */
  private readonly queued: Fact[][] = [];
  private sequence = 0;
  private sent: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: Context,
    private readonly step: string,
    private readonly onFact: (fact: Fact) => void,
  ) {}

  add(...facts: Fact[]): void {
    for (const fact of facts) this.onFact(fact);
    this.held.push(...facts);
  }

  /** Signals all that is held. The first signal is sent even if empty: it fences off older executions. */
  flush(...facts: Fact[]): Promise<void> {
    this.add(...facts);
    if (this.held.length > 0) this.queued.push(this.held.splice(0));
    this.sent = this.sent.then(() => this.signal());
    return this.sent;
  }

  /** Waits for the signals under way, and hands over what has not been sent, followed by the step's `last` facts. */
  async drain(...last: Fact[]): Promise<Fact[]> {
    // A large result may need all of a payload, so the text that is still held goes ahead of it.
    if (this.held.length > 0 && !this.context.info.isLocal && jsonBytes(last) > PAGE_BYTES) await this.flush();
    this.add(...last);
    await this.sent;
    return this.held.splice(0);
  }

  /** Flushes that have waited behind a slow signal share the next one, as far as they fit a page. */
  private takePage(): Fact[] {
    let bytes = 0;
    const overflow = this.queued.findIndex((facts, index) => {
      bytes += jsonBytes(facts);
      return index > 0 && bytes > PAGE_BYTES;
    });
    return this.queued.splice(0, overflow < 0 ? this.queued.length : overflow).flat();
  }

  private async signal(): Promise<void> {
    if (this.queued.length === 0 && this.sequence > 0) return;
    const { context, step } = this;
    const from = { runId: runOf(context).runId, attempt: context.info.attempt, sequence: ++this.sequence };
    const report: Report = { step, from, facts: this.takePage() };
    try {
      await retryWhileUnavailable(() => callRun(context, (run) => run.signal(reportSignal(report), report)));
    } catch (cause) {
      throw new RunUnreachable(`The run could not be signalled: ${cause}`, { cause });
    }
  }
}
