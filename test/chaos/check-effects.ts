// Judges what stages and tools did to the world, which takes all calls with one idempotency key for one.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ofKind } from "../support/watch.js";
import { isRenewed, mayRepeat } from "./check-reuse.js";
import { broken, type Violation } from "./promises.js";
import type { Outcome, SeenRun } from "./seen-run.js";
import { VERDICTS, WORK } from "./workload.js";

/** One execution of a stage or tool of the job `id`. `at` is when its step was scheduled, in epoch milliseconds. */
interface Effect {
  id: string;
  stage: string;
  work: string;
  key: string;
  at: number;
}

export function readEffects(dir: string): Effect[] {
  const lines = readFileSync(join(dir, "effects"), "utf8").split("\n").filter(Boolean);
  return lines.map((line) => JSON.parse(line));
}

const keysOf = (effects: Effect[]) => new Set(effects.map(({ key }) => key));
const countOf = (works: string[], work: string) => works.filter((each) => each === work).length;
const isInSecondRun = ({ runs }: Outcome, { at }: Effect) => runs.length > 1 && at >= runs[1].startedAt;

/** The executions of some work, split where `from` asked for it to be done anew. The last part is the one that counts. */
function partsOf(outcome: Outcome, effects: Effect[], work: string): Effect[][] {
  const own = effects.filter((effect) => effect.work === work);
  if (!own.some(({ stage }) => isRenewed(outcome, stage))) return [own];
  return [false, true].map((second) => own.filter((effect) => isInSecondRun(outcome, effect) === second));
}

function* keyFaults(outcome: Outcome, effects: Effect[], all: Effect[]) {
  const { job, runs } = outcome;
  for (const work of new Set([...WORK[job.kind], ...effects.map((effect) => effect.work)])) {
    const due = countOf(WORK[job.kind], work);
    const parts = partsOf(outcome, effects, work).map(keysOf);
    for (const keys of parts) {
      const mustBeWhole = keys === parts.at(-1) && runs.at(-1)?.result;
      if (keys.size > due || (mustBeWhole && keys.size < due)) yield `"${work}" has ${keys.size} keys, not ${due}`;
    }
    if ([...parts[0]].some((key) => parts[1]?.has(key))) yield `"${work}" kept its key in spite of "from"`;
  }
  for (const { work, key } of effects) {
    const other = all.find((effect) => effect.key === key && (effect.id !== job.id || effect.work !== work));
    if (other) yield `"${work}" has the key of "${other.work}" in ${other.id}`;
  }
}

/** The work that a run's events show as finished. */
function finishedWork({ events }: SeenRun): string[] {
  const stages = ofKind(events, "stage:end").filter(({ status }) => status === "completed");
  const wageOf = (stageId: string) => WORK.payroll[Number(/^each\[(\d)\]\/pay$/.exec(stageId)?.[1])];
  const tools = ofKind(events, "stage:tool-result").filter(({ isError }) => !isError);
  return [
    ...stages.map(({ stageId }) => wageOf(stageId) ?? stageId),
    ...tools.map(({ result }) => result.replace(/ done$/, "")),
  ];
}

function* repeatedWork(outcome: Outcome, effects: Effect[]) {
  const { job, runs } = outcome;
  const again = effects.filter((effect) => isInSecondRun(outcome, effect) && !mayRepeat(outcome, effect.stage));
  for (const work of new Set(again.map((effect) => effect.work))) {
    const finished = countOf(finishedWork(runs[0]), work);
    const ran = keysOf(again.filter((effect) => effect.work === work)).size;
    if (finished > 0 && finished + ran > countOf(WORK[job.kind], work)) yield `"${work}" had finished, and ran again`;
  }
}

function* consentFaults(outcome: Outcome, effects: Effect[]) {
  const yeses = outcome.runs.flatMap(({ answers }) => answers).filter(({ timing, value }) => timing === "due" && value);
  for (const work of Object.keys(VERDICTS)) {
    for (const part of partsOf(outcome, effects, work)) {
      const short = part.find(({ at }) => {
        const given = new Set(yeses.filter((yes) => yes.work === work && yes.at <= at).map((yes) => yes.approvalId));
        return keysOf(part.filter((effect) => effect.at <= at)).size > given.size;
      });
      if (short) yield `"${work}" ran with no yes of its own`;
    }
  }
}

function* answerFaults({ answers, events, stop, remedy }: SeenRun) {
  // A question may have been closed by the cancel, or answered before the reset.
  const mayBeClosed = stop === "cancel at start" || remedy === "reset to last task";
  const mayBeTaken = new Set<string>();
  for (const { timing, by, approvalId, value, reply } of answers) {
    const mayBeRefused = mayBeClosed || mayBeTaken.has(approvalId);
    const right = timing === "due" ? ["taken", ...(mayBeRefused ? ["not_waiting"] : [])] : ["not_waiting"];
    // An answer whose verdict never came may have been taken, and then the one that is sent in its place must be refused.
    if (timing === "due" && reply === "unsure") mayBeTaken.add(approvalId);
    if (reply !== "unsure" && !right.includes(`${reply}`))
      yield `an answer to ${approvalId}, ${timing} by ${by}: ${reply}`;
    if (timing !== "due" || reply !== "taken" || stop === "cancel at start") continue;
    const outcome = ofKind(events, "stage:approval-answered").find((event) => event.approvalId === approvalId)?.outcome;
    if (outcome !== (value ? "accepted" : "denied")) yield `${approvalId} was answered ${value}, and says "${outcome}"`;
  }
}

/** Each run holds once, under a key that no run before it had, and lets go unless it completes or is terminated. */
function* undoFaults(outcome: Outcome, effects: Effect[]) {
  const [holds, undos] = ["hold", "undo hold"].map((work) => effects.filter((effect) => effect.work === work));
  const { runs } = outcome;
  if (keysOf([...holds, ...undos]).size !== keysOf(holds).size + keysOf(undos).size)
    yield "an undo has its stage's key";
  const hasHeld = ({ events }: SeenRun) =>
    ofKind(events, "stage:end").some(({ stageId, status }) => stageId === "held/hold" && status === "completed");
  const due = runs.filter((run) => hasHeld(run) && !run.result && run.stop !== "terminate");
  if (keysOf(undos).size !== due.length) yield `${keysOf(undos).size} holds were undone, not ${due.length}`;
  if (due.some(({ events }) => ofKind(events, "stage:undo")[0]?.outcome !== "undone"))
    yield "no event tells of the undo";
  const standing = keysOf(holds).size - keysOf(undos).size;
  if (runs.at(-1)?.result ? standing !== 1 : standing > 1) yield `${standing} holds stand`;
}

/** `all` holds the effects of every job. */
export function checkEffects(outcome: Outcome, all: Effect[]): Violation[] {
  const { job, runs } = outcome;
  const effects = all.filter(({ id }) => id === job.id);
  if (job.kind === "booking") return broken("undo", job.id, undoFaults(outcome, effects));
  const subject = job.remedy ? `${job.id} (${job.remedy})` : job.id;
  return [
    ...broken("once", subject, new Set(keyFaults(outcome, effects, all))),
    ...broken("finished", subject, repeatedWork(outcome, effects)),
    ...broken("consent", subject, consentFaults(outcome, effects)),
    ...runs.flatMap((run) => broken("answers", subject, answerFaults(run))),
  ];
}
