// The promises that one run keeps or breaks, judged from what its user saw and what the provider wrote.
import { isDeepStrictEqual } from "node:util";
import type { PipelineEvent } from "restage";
import type { LedgerEntry } from "restage/testing";
import { deltas, ofKind } from "../support/watch.js";
import { type Outcome, pipelineOf } from "./drive.js";
import { expectedOutput, unmarked } from "./workload.js";

export const PROMISES = {
  ends: "no run is lost or stuck",
  output: "every output is right",
  text: "every watcher's text equals the answer",
  order: "events come in order",
  saved: "no saved response is created again",
  window: "only a kill, pause or outage loses an id",
  sigterm: "SIGTERM ends a worker and never pays twice",
  stops: "nothing keeps generating for a run that has ended",
};

export interface Violation {
  promise: keyof typeof PROMISES;
  /** A run's id, or a worker's name. */
  subject: string;
  detail: string;
}

/** `billed` is the run's part of the ledger. */
export function checkRun(outcome: Outcome, billed: LedgerEntry[]): Violation[] {
  const { job, events, failure, watcherError } = outcome;
  const as = (promise: Violation["promise"], details: Iterable<string>) =>
    [...details].map((detail) => ({ promise, subject: job.id, detail }));
  if (failure && !failure.code) return as("ends", [failure.message]);
  const output = as("output", outputFaults(outcome));
  if (watcherError) return [...output, ...as("text", [`the watcher failed: ${watcherError}`])];

  const stages = new Map<string, PipelineEvent[]>();
  for (const event of events) {
    if ("stageId" in event) stages.set(event.stageId, [...(stages.get(event.stageId) ?? []), event]);
  }
  const perStage = (faults: (own: PipelineEvent[]) => Iterable<string>) =>
    [...stages].flatMap(([id, own]) => [...faults(own)].map((fault) => `${id}: ${fault}`));
  return [
    ...output,
    ...as("order", [...runOrderFaults(outcome), ...perStage(stageOrderFaults)]),
    ...as(
      "text",
      perStage((own) => textFaults(own, billed)),
    ),
  ];
}

function* outputFaults({ job, result, failure }: Outcome) {
  if (job.cancel) {
    if (failure?.code !== "cancelled") yield `it was cancelled, and ended with: ${failure?.message ?? "a result"}`;
  } else if (!result) yield `it failed: ${failure?.message}`;
  else {
    const output = JSON.stringify(job.kind === "chat" ? (result.output as { content: string }).content : result.output);
    if (!isDeepStrictEqual(JSON.parse(unmarked(output)), expectedOutput(job))) yield `it returned ${output}`;
  }
}

function* bracketFaults(events: PipelineEvent[], first: PipelineEvent["kind"], last: PipelineEvent["kind"]) {
  if (events[0]?.kind !== first || ofKind(events, first).length > 1) yield `${first} is not first, once`;
  if (events.at(-1)?.kind !== last || ofKind(events, last).length > 1) yield `${last} is not last, once`;
}

function* runOrderFaults({ job, events, result }: Outcome) {
  yield* bracketFaults(events, "pipeline:start", "pipeline:end");
  if (!result) return;
  if (ofKind(events, "pipeline:end")[0]?.status !== "completed") yield "pipeline:end does not say completed";
  const place = (kind: string, id: string) =>
    events.findIndex((event) => event.kind === kind && "stageId" in event && event.stageId === id);
  for (const { id, needs } of pipelineOf(job).plan.stages) {
    if (place("stage:start", id) < 0) yield `${id} has no events`;
    for (const { stage } of Object.values(needs)) {
      if (stage && place("stage:end", stage) > place("stage:start", id)) yield `${id} starts before ${stage} ends`;
    }
  }
}

function* stageOrderFaults(events: PipelineEvent[]) {
  yield* bracketFaults(events, "stage:start", "stage:end");
  let attempt = 0;
  let phase: "idle" | "asked" | "answered" = "idle";
  let announced: string | undefined;
  const openTools = new Set<string>();
  for (const event of events) {
    if (event.kind === "stage:llm-request") {
      if (phase !== "idle" || event.attempt !== attempt + 1) yield `request ${event.attempt} is out of turn`;
      [attempt, phase, announced] = [event.attempt, "asked", undefined];
    } else if (event.kind === "stage:retry") {
      if (attempt > 0 && event.attempt !== attempt) yield `retry ${event.attempt} comes in attempt ${attempt}`;
      phase = "idle";
    } else if (event.kind.startsWith("stage:llm-") && "attempt" in event) {
      if (phase !== "asked" || event.attempt !== attempt) yield `${event.kind} is outside its attempt`;
    }

    if (event.kind === "stage:llm-response-created") {
      if (announced) yield `attempt ${attempt} announces two responses`;
      announced = event.responseId;
    } else if (event.kind === "stage:llm-call") {
      if (event.rawResponseId !== announced) yield `attempt ${attempt} ends with a response that it did not announce`;
      phase = "answered";
    } else if (event.kind === "stage:tool-call") openTools.add(event.callId);
    else if (event.kind === "stage:tool-result" && !openTools.delete(event.callId)) yield "a tool result has no call";
  }
}

function* textFaults(events: PipelineEvent[], billed: LedgerEntry[]) {
  for (const { attempt } of ofKind(events, "stage:llm-request")) {
    const seen = deltas(events, attempt).join("");
    const call = ofKind(events, "stage:llm-call").find((event) => event.attempt === attempt);
    if (!call) {
      if (seen && !billed.some(({ text }) => text.startsWith(seen))) yield `no response began with "${seen}"`;
      continue;
    }
    const response = billed.find(({ id }) => id === call.rawResponseId);
    const answer = typeof call.output === "string" ? call.output : JSON.stringify(call.output);
    if (answer !== response?.text) yield `the answer is "${answer}", and the provider wrote "${response?.text}"`;
    // A polled response has no deltas.
    if (response?.request.body.stream && seen !== answer) yield `the watcher saw "${seen}" of "${answer}"`;
  }
}
