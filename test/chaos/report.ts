import { ofKind } from "../support/watch.js";
import type { Findings } from "./chaos.js";
import { summariseStops } from "./check-stops.js";
import { PROMISES } from "./promises.js";
import { isSummary } from "./workload.js";

const EXAMPLES = 3;

function tally(names: string[]): string {
  const counts = [...new Set(names)].sort().map((name) => `${names.filter((each) => each === name).length} ${name}`);
  return names.length > 0 ? `${names.length} (${counts.join(", ")})` : "0";
}

export function report(findings: Findings): string {
  const { violations, window, blows, outcomes, sessions, ledger, requests, effects, slowIds, stops } = findings;
  const runs = outcomes.flatMap((outcome) => outcome.runs);
  const events = runs.flatMap((run) => run.events);
  const answers = runs.flatMap((run) => run.answers);
  const refused = requests.filter(({ status }) => status === 404 || status === 429 || status >= 500);
  const verdicts = Object.entries(PROMISES).flatMap(([promise, wording]) => {
    const broken = violations.filter((violation) => violation.promise === promise);
    if (broken.length === 0) return `ok      ${wording}`;
    const examples = broken.slice(0, EXAMPLES).map(({ subject, detail }) => `          ${subject}: ${detail}`);
    return [`BROKEN  ${wording} (${broken.length})`, ...examples];
  });
  return [
    `Runs       ${tally(runs.map(({ failure }) => (failure ? (failure.code ?? "stuck") : "completed")))}`,
    `Repeated   ${tally(runs.flatMap(({ remedy }) => remedy ?? []))}`,
    `Sessions   ${sessions.length}, whose turns are among those runs: ${tally(sessions.flatMap(({ turns }) => turns.map(({ status }) => status)))}`,
    `Summaries  ${ledger.filter(({ request }) => isSummary(request)).length}`,
    `Blows      ${tally(blows.map(({ kind }) => kind))}`,
    `Refusals   ${tally(refused.map(({ status }) => `HTTP ${status < 500 ? status : "5xx"}`))}`,
    `Responses  ${tally(ledger.map(({ status }) => status))}`,
    `Slow ids   ${slowIds.length}`,
    `Answers    ${tally(answers.map(({ timing, by }) => `${timing} by ${by}`))}`,
    `Effects    ${effects.length}, under ${new Set(effects.map(({ key }) => key)).size} keys`,
    `Resumed    ${ofKind(events, "stage:llm-resumed").length}`,
    ...summariseStops(stops).map(
      ({ what, calm, count, median, most }) =>
        `Time of ${what}, ${calm ? "after" : "in"} the storm  median ${median} ms, at most ${most} ms, of ${count}`,
    ),
    `Lost before the id was saved  ${tally(window.map(({ cause }) => `by ${cause}`))}`,
    `Of those, with an id that was not slow  ${tally(window.filter(({ responseId }) => !slowIds.includes(responseId)).map(({ cause }) => `by ${cause}`))}`,
    `The oldest of them was asked for ${Math.max(0, ...window.map(({ ageMs }) => ageMs))} ms before its blow`,
    "",
    ...verdicts,
  ].join("\n");
}
