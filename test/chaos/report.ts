import { ofKind } from "../support/watch.js";
import type { Findings } from "./chaos.js";
import { PROMISES } from "./check-run.js";

const EXAMPLES = 3;

function tally(names: string[]): string {
  const counts = [...new Set(names)].sort().map((name) => `${names.filter((each) => each === name).length} ${name}`);
  return names.length > 0 ? `${names.length} (${counts.join(", ")})` : "0";
}

export function report({ violations, window, blows, outcomes, ledger, requests }: Findings): string {
  const events = outcomes.flatMap((outcome) => outcome.events);
  const refused = requests.filter(({ status }) => status === 429 || status >= 500);
  const verdicts = Object.entries(PROMISES).flatMap(([promise, wording]) => {
    const broken = violations.filter((violation) => violation.promise === promise);
    if (broken.length === 0) return `ok      ${wording}`;
    const examples = broken.slice(0, EXAMPLES).map(({ subject, detail }) => `          ${subject}: ${detail}`);
    return [`BROKEN  ${wording} (${broken.length})`, ...examples];
  });
  return [
    `Runs       ${tally(outcomes.map(({ failure }) => (failure ? (failure.code ?? "stuck") : "completed")))}`,
    `Blows      ${tally(blows.map(({ kind }) => kind))}`,
    `Refusals   ${tally(refused.map(({ status }) => (status === 429 ? "HTTP 429" : "HTTP 5xx")))}`,
    `Responses  ${tally(ledger.map(({ status }) => status))}`,
    `Resumed    ${ofKind(events, "stage:llm-resumed").length}`,
    `Lost before the id was saved  ${tally(window.map(({ cause }) => `by ${cause}`))}`,
    `The oldest of them was asked for ${Math.max(0, ...window.map(({ ageMs }) => ageMs))} ms before its blow`,
    "",
    ...verdicts,
  ].join("\n");
}
