import wrapAnsi from "wrap-ansi";
import type { RunView, StageView } from "../../client/run-view.js";
import { oneLine, plainJson, plainText, shellWord } from "./plain-text.js";
import { withLastRounds } from "./rounds.js";
import { type Colors, source, stageHeading, waitInWords } from "./wording.js";

interface Screen {
  columns: number;
  rows: number;
  now: number;
  colors: Colors;
}

const INDENT = "    ";
const MAX_TEXT_LINES = 12;

/** A run as it stands, cut to fit the screen: a frame that scrolls cannot be drawn over. */
export function frame(runId: string, view: RunView, screen: Screen): string {
  const height = Math.max(2, screen.rows - 2);
  const all = withLastRounds(view, 1);
  // A wait takes three lines, and hundreds of a map's items may wait, so waits get half of the screen at most.
  const waits = all.filter(isWaiting);
  const surplus = new Set(waits.slice(Math.max(1, Math.floor(height / 6))));
  const candidates = all.filter((stage) => !surplus.has(stage));
  const running = candidates.filter(({ status }) => status === "running").length;
  const room = Math.max(1, height - 1 - 2 * (waits.length - surplus.size));
  // Stages that have ended give way to the text of those that have not.
  const stages = mostRelevant(candidates, Math.min(room, Math.max(running, running ? height >> 1 : height)));
  const nameWidth = Math.min(30, Math.max(0, ...stages.map(({ id }) => id.length)));
  const hidden = all.length - stages.length;
  const more = `… ${hidden} more${surplus.size > 0 ? `, ${surplus.size} waiting: restage show ${shellWord(runId)}` : ""}`;

  // Running stages are the first to get the lines that are left over.
  let spare = height - stages.length - (hidden ? 1 : 0);
  const details = new Map<StageView, string[]>();
  const withDetail = stages.filter((stage) => detail(runId, stage, 1, screen).length > 0).sort(runningFirst);
  for (const [index, stage] of withDetail.entries()) {
    const rivals = withDetail.slice(index).filter((other) => runningFirst(stage, other) === 0).length;
    const lines = detail(runId, stage, Math.min(MAX_TEXT_LINES, Math.floor(spare / rivals)), screen);
    details.set(stage, lines);
    spare -= lines.length;
  }

  return [
    ...wrap(hidden ? screen.colors.dim(more) : "", screen.columns).slice(0, 1),
    ...stages.flatMap((stage) => [
      wrap(stageHeading(stage, screen.now, screen.colors, nameWidth), screen.columns)[0],
      ...(details.get(stage) ?? []).map((line) => INDENT + line),
    ]),
  ].join("\n");
}

function isWaiting({ waiting }: StageView): boolean {
  return waiting.size > 0;
}

function runningFirst(a: StageView, b: StageView): number {
  return Number(b.status === "running") - Number(a.status === "running");
}

/** The stages that wait, the other running ones, those whose undo failed, and then the latest, in their own order. */
function mostRelevant(stages: StageView[], count: number): StageView[] {
  const rank = ({ status, waiting, undo }: StageView): number =>
    status === "running" ? 2 + Math.sign(waiting.size) : Number(undo?.outcome === "failed");
  const kept = new Set(
    stages
      .toReversed()
      .sort((a, b) => rank(b) - rank(a))
      .slice(0, count),
  );
  return stages.filter((stage) => kept.has(stage));
}

/** The last `count` lines of what goes under a stage's heading. */
function detail(runId: string, stage: StageView, count: number, { columns, colors }: Screen): string[] {
  if (count < 1) return [];
  const width = Math.max(10, columns - INDENT.length);
  const last = stage.attempts.at(-1);
  const answer = last?.text || (last?.output === undefined ? "" : plainJson(last.output));
  const reasoning = plainText(tail(last?.reasoning ?? "", count * width)).trimEnd();
  const paragraphs = [
    ...stage.tools.slice(-3).map((call) => colors.dim(oneLine(`${call.tool}(${call.arguments})`, width))),
    // Reasoning fills the wait for the answer, and then gives way to it.
    answer ? plainText(tail(answer, count * width)).trimEnd() : reasoning && colors.dim(reasoning),
    ...(last?.citations ?? []).slice(-3).map((citation) => colors.dim(oneLine(source(citation), width))),
    ...stage.warnings.slice(-1).map(({ message }) => colors.yellow(oneLine(message, 500))),
    ...[...stage.waiting.values()].flatMap((wait) => {
      const { what, command } = waitInWords(runId, wait, 500);
      return [colors.yellow(what), command];
    }),
    stage.undo?.message ? colors.red(oneLine(stage.undo.message, 500)) : "",
    stage.error ? colors.red(oneLine(stage.error.message, 500)) : "",
  ];
  return wrap(paragraphs.filter(Boolean).join("\n"), width).slice(-count);
}

/** At least the last `length` characters. The cut moves in steps, so that lines do not re-wrap on every frame. */
function tail(text: string, length: number): string {
  return text.slice(Math.max(0, Math.floor(text.length / length) - 2) * length);
}

function wrap(text: string, width: number): string[] {
  return text ? wrapAnsi(text.replaceAll("\t", "  "), width, { hard: true }).split("\n") : [];
}
