// What a model gives beside its answer, and how much of it a run keeps. None of it may make a run fail, so each model
// stage has a fixed share of every limit, which does not depend on the order in which stages run.
import { citationKey } from "../chunk-listener.js";
import { type ChunksFact, unseenChunks } from "../chunks.js";
import { jsonBytes } from "../json.js";
import { MAX_CITATIONS, REASONING_CHARS, REPORTED_BYTES } from "../limits.js";
import type { ReasoningAndCitations, StageReport } from "../result.js";
import { shorten } from "../text.js";
import type { FactContext, RunState, StageState } from "./run-state.js";

const BETWEEN_ROUNDS = "\n\n";

function shareOf(run: RunState, limit: { stage: number; run: number }): number {
  const modelStages = run.plan?.stages.filter(({ kind }) => kind === "llm").length || 1;
  return Math.min(limit.stage, Math.floor(limit.run / modelStages));
}

/** How much reasoning the open response, or the next one, may add to its attempt. */
export function reasoningRoom(run: RunState, { call }: StageState): number {
  const used = call.inAttempt && call.reasoningOfRounds > 0 ? call.reasoningOfRounds + BETWEEN_ROUNDS.length : 0;
  return Math.max(0, shareOf(run, REASONING_CHARS) - used);
}

/** Emits the chunks of the open response that no execution or lane has brought yet. */
export function applyChunks({ stage: { call, report }, emit }: FactContext, fact: ChunksFact): void {
  if (call.phase.name === "idle") return;
  const seen = call.phase.lengths[fact.type] ?? 0;
  const attempt = report.attempts;
  if (fact.type === "citations") {
    for (const citation of unseenChunks(seen, fact.offset, fact.chunks)) {
      // An earlier round of a tool loop may have cited the same source.
      const isKnown = call.citations.some((other) => citationKey(other) === citationKey(citation));
      if (isKnown || call.citations.length === MAX_CITATIONS) continue;
      call.citations.push(citation);
      emit({ kind: "stage:llm-citation", attempt, citation });
    }
    return;
  }
  const beginsLaterRound = fact.type === "reasoning" && seen === 0 && call.reasoning !== "";
  const deltas = unseenChunks(seen, fact.offset, fact.chunks).map((delta, index) =>
    beginsLaterRound && index === 0 ? BETWEEN_ROUNDS + delta : delta,
  );
  const kind = fact.type === "text" ? "stage:llm-text-delta" : "stage:llm-reasoning-delta";
  for (const delta of deltas) emit({ kind, attempt, delta });
  if (fact.type === "reasoning") call.reasoning += deltas.join("");
}

/** As much of the last attempt's as fits the stage's share. Citations come first, because users are shown them. */
export function forReport(run: RunState, { call }: StageState): ReasoningAndCitations {
  if (!call.reasoning && call.citations.length === 0) return {};
  let room = shareOf(run, REPORTED_BYTES);
  const citations = call.citations.filter((citation) => {
    room -= jsonBytes(citation) + 1;
    return room >= 0;
  });
  const reasoning = startWithin(call.reasoning, room);
  const truncated = citations.length < call.citations.length || reasoning.length < call.reasoning.length;
  return {
    ...(reasoning && { reasoning: shorten(call.reasoning, reasoning.length) }),
    ...(citations.length > 0 && { citations }),
    ...(truncated && { truncated }),
  };
}

function startWithin(text: string, room: number): string {
  let start = room > 0 ? text : "";
  while (start && jsonBytes(start) > room) start = start.slice(0, Math.floor((start.length * room) / jsonBytes(start)));
  return start;
}

/** The reports as they are if they fit in `room` bytes, and otherwise without their reasoning and citations. */
export function reportsWithin(reports: Record<string, StageReport>, room: number): Record<string, StageReport> {
  if (jsonBytes(reports) <= room) return reports;
  const bare = ({ reasoning, citations, ...rest }: StageReport): StageReport =>
    reasoning || citations ? { ...rest, truncated: true } : rest;
  return Object.fromEntries(Object.entries(reports).map(([name, report]) => [name, bare(report)]));
}
