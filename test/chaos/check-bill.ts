// Accounts for every response of a run: it was needed, or its id was lost to a blow that no design survives.
import { type Blow, isGenerating } from "./cluster.js";
import type { PaidResponse } from "./paid-responses.js";
import { broken, type Violation } from "./promises.js";
import type { Provider } from "./provider.js";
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

/** What a second run may ask again is for `checkReuse` to say. */
function byRunAndQuestion(paid: PaidResponse[]): PaidResponse[][] {
  const groups = new Map<string, PaidResponse[]>();
  for (const entry of paid) {
    const key = `${entry.run} ${entry.question}`;
    groups.set(key, [...(groups.get(key) ?? []), entry]);
  }
  return [...groups.values()];
}

const isSigterm = ({ kind }: Blow) => kind === "stop" || kind === "deploy";

/** The blow that is nearest in time to a worker's wait for an id, if any is near enough to have lost it. */
function blowAt(blows: Blow[], { worker, askedAt, idSentAt }: PaidResponse): Blow | undefined {
  const distance = ({ from, to }: Blow) => Math.max(from - idSentAt, askedAt - to, 0);
  return blows
    .filter(({ workers }) => workers.includes(worker))
    .filter(
      ({ kind, from, to }) => from - NEAR_MS < idSentAt && askedAt < to + (kind === "outage" ? RECONNECT_MS : NEAR_MS),
    )
    .sort((a, b) => distance(a) - distance(b))[0];
}

export function checkBill(jobId: string, paid: PaidResponse[], blows: Blow[]): Bill {
  const bill: Bill = { violations: [], window: [] };
  for (const responses of byRunAndQuestion(paid)) {
    // A response that the provider itself failed has to be asked for again.
    const group = responses.filter(({ status }) => status !== "failed");
    const report = (promise: Violation["promise"], detail: string) =>
      bill.violations.push({ promise, subject: jobId, detail: `${responses[0].stage}: ${detail}` });
    const saved = group.filter((entry) => entry.saved);
    if (saved.length > 1) report("saved", `${saved.map(({ id }) => id).join(" and ")} answer one question`);
    for (const { id } of saved.filter(isGenerating)) report("stops", `${id} was saved, and still runs`);

    const unsaved = group.filter((entry) => !entry.saved);
    // An id that came late may still have been adopted, and then nothing was lost.
    const adopted = saved.length === 0 ? unsaved.findLast((entry) => !isGenerating(entry)) : undefined;
    for (const entry of unsaved.filter((each) => each !== adopted)) {
      const { id, worker, askedAt } = entry;
      const blow = blowAt(blows, entry);
      const cause = blow && isSigterm(blow) ? undefined : blow;
      if (cause) bill.window.push({ responseId: id, cause: cause.kind, ageMs: Math.round(cause.from - askedAt) });
      else report(blow ? "sigterm" : "window", `${worker} lost ${id}`);
      // Only a killed worker takes an id with it. One that lives on has to cancel what it no longer needs.
      const killed = blows.some(({ kind, workers }) => kind === "kill" && workers.includes(worker));
      if (isGenerating(entry) && !(cause && killed)) report("stops", `${worker} left ${id} running`);
    }
  }
  return bill;
}

export function checkShutdowns(blows: Blow[]): Violation[] {
  return blows.flatMap(({ hung }) => hung).flatMap((worker) => broken("sigterm", worker, ["it did not exit"]));
}

/** A real provider would answer 404 to another account's key. */
export function checkAccounts({ sim, accesses }: Provider): Violation[] {
  const made = new Map(sim.ledger.map(({ id, request }) => [id, request]));
  const violations = new Map<string, Violation>();
  for (const { responseId, caller, authorization } of accesses) {
    const request = made.get(responseId);
    if (!request || request.headers.authorization === authorization) continue;
    const detail = `${caller} asked another account for ${responseId}`;
    violations.set(detail, { promise: "account", subject: jobIdOf(request), detail });
  }
  const foreign = [...made.values()].filter(
    (request) =>
      request.user.endsWith(" confirm") && request.headers.authorization !== `Bearer key-of-${jobIdOf(request)}`,
  );
  return [
    ...violations.values(),
    ...foreign.flatMap((request) => broken("account", jobIdOf(request), ["it was not made with its tenant's key"])),
  ];
}
