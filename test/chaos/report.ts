import { ofKind } from "../support/watch.js";
import type { Findings } from "./chaos.js";
import { PROMISES } from "./promises.js";

const EXAMPLES = 3;

function tally(names: string[]): string {
  const counts = [...new Set(names)].sort().map((name) => `${names.filter((each) => each === name).length} ${name}`);
  return names.length > 0 ? `${names.length} (${counts.join(", ")})` : "0";
}

function stopTimes(stops: Findings["stops"]): string[] {
  return [...new Set(stops.map(({ what }) => what))].sort().map((what) => {
    const times = stops.filter((stop) => stop.what === what).map(({ ms }) => Math.round(ms));
    times.sort((a, b) => a - b);
    return `Time of ${what}  median ${times[times.length >> 1]} ms, at most ${times.at(-1)} ms, of ${times.length}`;
  });
}

export function report(findings: Findings): string {
  const { violations, window, blows, outcomes, ledger, requests, effects, slowIds, stops } = findings;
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
    `Blows      ${tally(blows.map(({ kind }) => kind))}`,
    `Refusals   ${tally(refused.map(({ status }) => `HTTP ${status < 500 ? status : "5xx"}`))}`,
    `Responses  ${tally(ledger.map(({ status }) => status))}`,
    `Slow ids   ${slowIds.length}`,
    `Answers    ${tally(answers.map(({ timing, by }) => `${timing} by ${by}`))}`,
    `Effects    ${effects.length}, under ${new Set(effects.map(({ key }) => key)).size} keys`,
    `Resumed    ${ofKind(events, "stage:llm-resumed").length}`,
    ...stopTimes(stops),
    `Lost before the id was saved  ${tally(window.map(({ cause }) => `by ${cause}`))}`,
    `Of those, with an id that was not slow  ${tally(window.filter(({ responseId }) => !slowIds.includes(responseId)).map(({ cause }) => `by ${cause}`))}`,
    `The oldest of them was asked for ${Math.max(0, ...window.map(({ ageMs }) => ageMs))} ms before its blow`,
    "",
    ...verdicts,
  ].join("\n");
}
