// Accounts for every response in the ledger: it was needed, or its id was lost to a blow that no design survives.
import type { RestageClient } from "restage/client";
import type { LedgerEntry, RequestRecord } from "restage/testing";
import type { Report } from "../../src/protocol/facts.js";
import { isReportSignal } from "../../src/protocol/wire.js";
import type { Violation } from "./check-run.js";
import { type Blow, callerOf, isGenerating } from "./cluster.js";
import { jobIdOf } from "./workload.js";

/** How far from a blow a call may be and still be put down to it: a signal's time on a busy machine. */
const NEAR_MS = 3_000;
/** After an outage, connections take a while to come back. */
const RECONNECT_MS = 10_000;

export interface Bill {
  violations: Violation[];
  /** The responses that were paid for and lost before their ids were saved, each with what lost it, and how long after its request. */
  window: { responseId: string; cause: Blow["kind"]; ageMs: number }[];
}

/** The ids that a workflow's history held before any later execution of their step was heard from. */
async function savedInTime(client: RestageClient, workflowId: string): Promise<Set<string>> {
  const { events } = await client.temporal.workflow.getHandle(workflowId).fetchHistory();
  const saved = new Set<string>();
  const newest = new Map<string, number>();
  for (const { workflowExecutionSignaledEventAttributes: signal } of events ?? []) {
    if (!signal || !isReportSignal(signal.signalName ?? "")) continue;
    const { step, from, facts }: Report = JSON.parse(Buffer.from(signal.input?.payloads?.[0].data ?? []).toString());
    if (!from || from.attempt < (newest.get(step) ?? 0)) continue;
    newest.set(step, from.attempt);
    for (const fact of facts) if (fact.type === "saved") saved.add(fact.responseId);
  }
  return saved;
}

/** Responses to one question, known by its text: one that was asked again by mistake may lack its `metadata`. */
function byQuestion(ledger: LedgerEntry[]): LedgerEntry[][] {
  const groups = new Map<string, LedgerEntry[]>();
  for (const entry of ledger) {
    const key = `${entry.request.round} ${entry.request.user}`;
    groups.set(key, [...(groups.get(key) ?? []), entry]);
  }
  return [...groups.values()];
}

/** The blow that is nearest in time to a worker's request, if any is near enough to have lost it. */
function blowAt(blows: Blow[], worker: string, at: number): Blow | undefined {
  const distance = ({ from, to }: Blow) => Math.max(from - at, at - to, 0);
  return blows
    .filter((blow) => blow.kind === "outage" || blow.worker === worker)
    .filter(({ kind, from, to }) => from - NEAR_MS < at && at < to + (kind === "outage" ? RECONNECT_MS : NEAR_MS))
    .sort((a, b) => distance(a) - distance(b))[0];
}

export async function checkBill(
  client: RestageClient,
  { ledger, requests }: { ledger: LedgerEntry[]; requests: RequestRecord[] },
  blows: Blow[],
): Promise<Bill> {
  const bill: Bill = { violations: [], window: [] };
  for (const { worker = "" } of blows.filter(({ hung }) => hung)) {
    bill.violations.push({ promise: "sigterm", subject: worker, detail: "it did not exit" });
  }

  for (const responses of byQuestion(ledger)) {
    // A response that the provider itself failed has to be asked for again.
    const group = responses.filter(({ status }) => status !== "failed");
    if (group.length <= 1 && !group.some(isGenerating)) continue;
    const { request } = responses[0];
    const report = (promise: Violation["promise"], detail: string) =>
      bill.violations.push({
        promise,
        subject: jobIdOf(request),
        detail: `${request.metadata.restage_stage}: ${detail}`,
      });
    const savedIds = await savedInTime(client, request.metadata.restage_run);
    const saved = group.filter(({ id }) => savedIds.has(id));
    if (saved.length > 1) report("saved", `${saved.map(({ id }) => id).join(" and ")} answer one question`);
    for (const { id } of saved.filter(isGenerating)) report("stops", `${id} was saved, and still runs`);

    const unsaved = group.filter((entry) => !saved.includes(entry));
    // An id that came late may still have been adopted, and then nothing was lost.
    const adopted = saved.length === 0 ? unsaved.findLast((entry) => !isGenerating(entry)) : undefined;
    for (const entry of unsaved.filter((each) => each !== adopted)) {
      const worker = callerOf(entry);
      const at = requests.find(({ kind, responseId }) => kind === "create" && responseId === entry.id)?.at ?? 0;
      const blow = blowAt(blows, worker, at);
      const cause = blow?.kind === "stop" ? undefined : blow;
      if (cause) bill.window.push({ responseId: entry.id, cause: cause.kind, ageMs: Math.round(cause.from - at) });
      else report(blow ? "sigterm" : "window", `${worker} lost ${entry.id}`);
      // Only a killed worker takes an id with it. One that lives on has to cancel what it no longer needs.
      const killed = blows.some((blow) => blow.kind === "kill" && blow.worker === worker);
      if (isGenerating(entry) && !(cause && killed)) report("stops", `${worker} left ${entry.id} running`);
    }
  }
  return bill;
}
