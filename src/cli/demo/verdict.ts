import type { RunView } from "../../client/run-view.js";
import { type Finding, judged, unchecked } from "./findings.js";

export interface Evidence {
  view: RunView;
  /** The stage whose worker was killed. */
  stageId: string;
  /** That stage's text, in the run's result and as the provider keeps it. */
  result: string;
  providerText: string;
  /** How many responses each model stage cost. */
  responses: Map<string, number>;
}

/** The ways in which a crash-and-resume run broke the promise. None means that it was kept. */
export function brokenPromises({ view, stageId, result, providerText, responses }: Evidence): string[] {
  const attempts = view.get(stageId)?.attempts ?? [];
  const checks: [kept: boolean, otherwise: string][] = [
    ...[...responses].map(([id, count]): [boolean, string] => [count === 1, `${id} cost ${count} responses.`]),
    [
      attempts.some(({ resumes }) => resumes > 0),
      "No response was resumed. If the answer was too short or too quick for the kill, try again.",
    ],
    [attempts.map(({ text }) => text).join("") === result, "The text that was streamed differs from the result."],
    [providerText === result, "The result is not the response that the killed worker began."],
  ];
  return checks.filter(([kept]) => !kept).map(([, otherwise]) => otherwise);
}

/** What a crash-and-resume run shows about the provider. */
export function crashFindings({ view, stageId, result, providerText }: Evidence): Finding[] {
  const attempts = view.get(stageId)?.attempts ?? [];
  const outlives = "A background response outlives its connection, and another worker can read it to its end.";
  const replays = "Reading a response again gives the same text.";
  if (attempts.length === 1 && attempts[0]?.resumes === 0) {
    return [outlives, replays].map((assumption) =>
      unchecked(assumption, "the answer was too short or too quick for the kill"),
    );
  }
  const survived = attempts.length === 1 && providerText === result;
  return [
    judged(outlives, survived, "the result is not the response that the killed worker began"),
    survived
      ? judged(replays, attempts[0]?.text === result, "the streamed text differs from the result")
      : unchecked(replays, "the response was lost"),
  ];
}
