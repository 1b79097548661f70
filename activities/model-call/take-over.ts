// Attach first, and fence afterwards. Reading a saved response changes nothing, so it need not wait for the run.
import { addAbortListener } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { scopedAbort } from "../../src/abort.js";
import { findReaders } from "../../src/models/find-model.js";
import type { LlmRequest, LlmResponse, Model } from "../../src/models/model.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import { abortable } from "../../src/temporal/retries.js";
import type { Execution } from "../execution/execution.js";
import { heartbeatDetailsOf } from "../execution/heartbeat-details.js";
import { runOf } from "../execution/outbox.js";
import { crashesBefore } from "../execution/requeue.js";
import type { CallJournal } from "./journal.js";
import { answerSettings, nameToResumeUnder } from "./resume-request.js";

/** A response that is being read before the run has confirmed that it is the open one. */
export class EarlyAttachment implements Disposable {
  /** Settles when the reading has ended, however that was. */
  readonly ended: Promise<unknown>;
  private readonly response: Promise<LlmResponse<unknown>>;
  private readonly stop: AbortController & Disposable;
  /** The model's calls back that nobody has been given yet, and the request whose callbacks get them. */
  private readonly unread: ((reader: LlmRequest<unknown>) => void)[] = [];
  private reader?: LlmRequest<unknown>;

  private constructor(
    readonly responseId: string,
    model: Model,
    request: LlmRequest<unknown>,
  ) {
    this.stop = scopedAbort(request.signal);
    const relay = (call: (reader: LlmRequest<unknown>) => void): void =>
      this.reader ? call(this.reader) : void this.unread.push(call);
    this.response = model.respond({
      ...request,
      resumeResponseId: responseId,
      signal: this.stop.signal,
      onTextDelta: (delta) => relay((reader) => reader.onTextDelta?.(delta)),
      onReasoningDelta: (delta) => relay((reader) => reader.onReasoningDelta?.(delta)),
      onCitation: (citation) => relay((reader) => reader.onCitation?.(citation)),
    });
    this.ended = this.response.catch(() => undefined);
  }

  /** Attaches to the response that the last execution handed on, if this worker has the very key that made it. */
  static begin({ context, signal, args: { tags } }: Execution, stage: LlmDefinition): EarlyAttachment | undefined {
    const { response } = heartbeatDetailsOf(context);
    const [reader] = response?.model.key === undefined ? [] : findReaders(stage.models, response.model);
    // The calls of an MCP server's tools are read by the schemas that the run has recorded.
    if (!response || !reader?.hasSameKey || stage.mcpServers.size > 0) return undefined;
    const request = { ...answerSettings(stage), model: nameToResumeUnder(reader.model, response.model), signal, tags };
    return new EarlyAttachment(response.responseId, reader.model, request);
  }

  /** Stands in for the model: it passes on the chunks so far, and then the rest as it comes. */
  async respond(reader: LlmRequest<unknown>): Promise<LlmResponse<unknown>> {
    const { signal } = reader;
    using _listener = signal && addAbortListener(signal, () => this.stop.abort(signal.reason));
    for (const call of this.unread.splice(0)) call(reader);
    this.reader = reader;
    return await this.response;
  }

  [Symbol.dispose](): void {
    this.stop[Symbol.dispose]();
  }
}

/** From this many at once, take-overs are a crowd. It is also how many of them talk to their runs at a time. */
const CROWD = 20;
/** A crowd is over when no call has come for this long. Nobody waits for that longer than the second figure. */
const QUIET_MS = 300;
const LONGEST_HOLD_MS = 10_000;

/** Orders a worker's take-overs. A fence costs Temporal and the worker far more than attaching does. */
export class TakeOvers {
  private readonly limit = pLimit(CROWD);
  private pending = 0;
  private lastArrivalAt = 0;

  /** Fences off earlier executions and learns what they did. In a crowd, every call is attached before any is fenced. */
  async fence(execution: Execution, journal: CallJournal, early: EarlyAttachment | undefined): Promise<void> {
    if (execution.context.info.attempt === 1) return journal.takeOver();
    this.pending++;
    this.lastArrivalAt = Date.now();
    try {
      // This shows the reaper that the call has not gone back to the dead worker.
      if (this.pending <= CROWD && crashesBefore(execution.context) > 0) execution.heartbeats.beat();
      if (early) await this.waitOutCrowd(execution, early);
      const inTurn = this.limit(async () => {
        execution.signal.throwIfAborted();
        if (this.pending <= CROWD && crashesBefore(execution.context) > 0) await forgetDeadWorker(execution);
        await journal.takeOver(early?.responseId);
      });
      await execution.untilStopped(inTurn);
    } finally {
      this.pending--;
    }
  }

  private async waitOutCrowd({ signal }: Execution, early: EarlyAttachment): Promise<void> {
    let hasEnded = false;
    void early.ended.then(() => {
      hasEnded = true;
    });
    const endsAt = Date.now() + LONGEST_HOLD_MS;
    const isCrowded = (): boolean => this.pending > CROWD && Date.now() - this.lastArrivalAt < QUIET_MS;
    while (!hasEnded && isCrowded() && Date.now() < endsAt) await sleep(QUIET_MS, undefined, { signal });
  }
}

/** Temporal would offer the run's next task to the worker that last had it, and wait a second for that one to take it. */
async function forgetDeadWorker({ context }: Execution): Promise<void> {
  const { client } = context;
  const request = { namespace: client.options.namespace, execution: runOf(context) };
  // It only saves time, so a refusal is no reason to stop.
  await abortable(client, undefined, () => client.workflowService.resetStickyTaskQueue(request)).catch(() => undefined);
}
