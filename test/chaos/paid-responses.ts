// Joins the provider's ledger with the runs' histories.
import type { RestageClient } from "restage/client";
import type { LedgerEntry } from "restage/testing";
import { isReportSignal } from "../../src/protocol/wire.js";
import { isGenerating } from "./cluster.js";
import { dataConverter } from "./codec.mjs";
import { callerOf, type Provider } from "./provider.js";
import type { Outcome } from "./seen-run.js";

export interface PaidResponse extends LedgerEntry {
  /** Responses to one question have the same. It is the text: one asked again by mistake may lack its `metadata`. */
  question: string;
  stage: string;
  worker: string;
  /** When it was asked for and when its id was sent, in epoch milliseconds. */
  askedAt: number;
  idSentAt: number;
  /** Which of the job's runs asked for it, from 0. */
  run: number;
  /** A history held its id before any later execution of its step was heard from. */
  saved: boolean;
}

/** The part of a step's signal that is read here. */
interface Signal {
  step: string;
  from?: { runId: string; attempt: number };
  facts: { type: string; responseId: string }[];
}

/** The ids that were saved in time by a run and its children. */
export async function savedInTime(
  client: RestageClient,
  workflowId: string,
  runId: string | undefined,
): Promise<string[]> {
  const { events } = await client.temporal.workflow.getHandle(workflowId, runId).fetchHistory();
  const saved: string[] = [];
  const newest = new Map<string, number>();
  for (const event of events ?? []) {
    const child = event.childWorkflowExecutionStartedEventAttributes?.workflowExecution;
    if (child) saved.push(...(await savedInTime(client, child.workflowId ?? "", child.runId ?? undefined)));
    const signal = event.workflowExecutionSignaledEventAttributes;
    if (!signal || !isReportSignal(signal.signalName ?? "")) continue;
    const stored = signal.input?.payloads ?? [];
    const [payload] =
      (await dataConverter()?.payloadCodecs[0].decode(stored, { type: "workflow", workflowId })) ?? stored;
    const { step, from, facts }: Signal = JSON.parse(Buffer.from(payload.data).toString());
    // Attempts count from 1 again in the run that a reset makes.
    const sender = `${from?.runId} ${step}`;
    if (!from || from.attempt < (newest.get(sender) ?? 0)) continue;
    newest.set(sender, from.attempt);
    for (const fact of facts) if (fact.type === "saved") saved.push(fact.responseId);
  }
  return saved;
}

/** `billed` is the job's part of the ledger. */
export async function attribute(
  client: RestageClient,
  { runs }: Outcome,
  billed: LedgerEntry[],
  { sim, idDelayOf }: Provider,
): Promise<PaidResponse[]> {
  const questionOf = ({ request }: LedgerEntry) => `${request.round} ${request.user}`;
  // One run with one finished response to each question has nothing to explain, so its history is not fetched.
  const isPlain =
    runs.length === 1 && new Set(billed.map(questionOf)).size === billed.length && !billed.some(isGenerating);
  const saved = isPlain
    ? [billed.map(({ id }) => id)]
    : await Promise.all(runs.map(({ id, runId }) => (id && runId ? savedInTime(client, id, runId) : [])));
  return billed.map((entry) => {
    const { id, request } = entry;
    const askedAt = sim.requests.find(({ kind, responseId }) => kind === "create" && responseId === id)?.at ?? 0;
    const savedBy = saved.findIndex((ids) => ids.includes(id));
    return {
      ...entry,
      question: questionOf(entry),
      stage: request.metadata.restage_stage,
      worker: callerOf(request.headers),
      askedAt,
      idSentAt: askedAt + idDelayOf(request),
      run: savedBy >= 0 ? savedBy : Number(askedAt >= (runs[1]?.startedAt ?? Number.POSITIVE_INFINITY)),
      saved: savedBy >= 0,
    };
  });
}
