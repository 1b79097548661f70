// What a job's second run keeps of its first: all that still holds, and nothing else.
import { deployOf } from "./cluster.js";
import { requestOf } from "./deploys.mjs";
import { RERUN_FROM } from "./jobs.js";
import type { PaidResponse } from "./paid-responses.js";
import { broken, type Violation } from "./promises.js";
import type { Outcome } from "./seen-run.js";

/** The requests that a stage has in some consecutive deploys. */
function requestsIn(stage: string, first: number, last: number): Set<string> {
  return new Set(Array.from({ length: last - first + 1 }, (_, n) => requestOf(stage, first + n)));
}

export function isRenewed({ job }: Outcome, stage: string): boolean {
  return job.remedy === "rerun from" && Boolean(RERUN_FROM[job.kind]?.renews.includes(stage));
}

/** Whether the second run has a reason to do again what the first finished in this stage. */
export function mayRepeat(outcome: Outcome, stage: string): boolean {
  const { job, runs } = outcome;
  if (job.remedy === "restart" || job.remedy === "reset to start" || isRenewed(outcome, stage)) return true;
  return requestsIn(stage, runs[0].deploys[0], runs[1].deploys[1]).size > 1;
}

function* paidAgain(outcome: Outcome, paid: PaidResponse[]) {
  // A cancel or a failure elsewhere stops a response for good. A reset does not.
  const isReset = outcome.job.remedy === "reset to last task";
  const usable = ({ status }: PaidResponse) => status === "completed" || (isReset && status !== "failed");
  const kept = paid.filter((entry) => entry.run === 0 && entry.saved && usable(entry));
  for (const { id, question, stage } of paid.filter(({ run, saved }) => run === 1 && saved)) {
    const earlier = kept.find((entry) => entry.question === question);
    if (earlier && !mayRepeat(outcome, stage)) yield `${stage}: ${id} repeats ${earlier.id}`;
  }
}

function* staleAnswers(outcome: Outcome, paid: PaidResponse[]) {
  const { remedy, result, deploys } = outcome.runs[1];
  if (!result || remedy?.startsWith("reset")) return;
  const output = JSON.stringify(result.output);
  for (const { id, run, stage, worker, chunks } of paid) {
    // The first word has the response's mark.
    if (run === 1 || chunks.length === 0 || !output.includes(chunks[0])) continue;
    const holds = requestsIn(stage, ...deploys).has(requestOf(stage, deployOf(worker)));
    if (isRenewed(outcome, stage) || !holds) yield `${stage}: the output has ${id}, from deploy ${deployOf(worker)}`;
  }
}

export function checkReuse(outcome: Outcome, paid: PaidResponse[]): Violation[] {
  if (outcome.runs.length < 2) return [];
  const subject = `${outcome.job.id} (${outcome.job.remedy})`;
  return [
    ...broken("reuse", subject, paidAgain(outcome, paid)),
    ...broken("fresh", subject, staleAnswers(outcome, paid)),
  ];
}
