// The promises that one run keeps or breaks, judged from what its user saw and what the provider wrote.
import { isDeepStrictEqual } from "node:util";
import type { PipelineEvent } from "restage";
import type { LedgerEntry } from "restage/testing";
import { deltas, ofKind } from "../support/watch.js";
import type { Job } from "./jobs.js";
import { broken, type Violation } from "./promises.js";
import { pipelineOf, type SeenRun, versionOf } from "./seen-run.js";
import { expectedOutput, unmarked } from "./workload.js";

/** The code that a run must fail with, by what was done to stop it. A held run is ended by its reset. */
const ENDINGS: Record<NonNullable<Job["stop"]>, string> = {
  quota: "quota",
  throw: "bank",
  hold: "terminated",
  terminate: "terminated",
  "cancel in code": "cancelled",
  "cancel at start": "cancelled",
  "cancel at question": "cancelled",
  "cancel at last request": "cancelled",
};

/** `billed` is the job's part of the ledger. */
export function checkRun(job: Job, run: SeenRun, billed: LedgerEntry[]): Violation[] {
  const { events, failure, watcherError } = run;
  const subject = run.remedy ? `${job.id} (${run.remedy})` : job.id;
  const as = (promise: Violation["promise"], details: Iterable<string>) => broken(promise, subject, details);
  if (failure && !failure.code) return as("ends", [failure.message]);
  const output = as("output", outputFaults(job, run));
  if (watcherError) return [...output, ...as("text", [`the watcher failed: ${watcherError}`])];

  const stages = new Map<string, PipelineEvent[]>();
  for (const event of events) {
    if ("stageId" in event && event.kind !== "stage:undo")
      stages.set(event.stageId, [...(stages.get(event.stageId) ?? []), event]);
  }
  const perStage = (faults: (own: PipelineEvent[]) => Iterable<string>) =>
    [...stages].flatMap(([id, own]) => [...faults(own)].map((fault) => `${id}: ${fault}`));
  return [
    ...output,
    ...as("order", [...runOrderFaults(job, run), ...perStage(stageOrderFaults)]),
    ...as(
      "text",
      perStage((own) => textFaults(own, billed)),
    ),
  ];
}

function* outputFaults(job: Job, run: SeenRun) {
  const { stop, result, failure } = run;
  if (stop) {
    if (failure?.code !== ENDINGS[stop]) yield `after "${stop}" it ended with: ${failure?.message ?? "a result"}`;
  } else if (!result) yield `it failed: ${failure?.message}`;
  else {
    const output = JSON.stringify(
      ["chat", "talk", "errand"].includes(job.kind) ? (result.output as { content: string }).content : result.output,
    );
    if (!isDeepStrictEqual(JSON.parse(unmarked(output)), expectedOutput(job, run.version ?? versionOf(run))))
      yield `it returned ${output}`;
  }
}

function* bracketFaults(events: PipelineEvent[], first: PipelineEvent["kind"], last: PipelineEvent["kind"]) {
  if (events[0]?.kind !== first || ofKind(events, first).length > 1) yield `${first} is not first, once`;
  if (events.at(-1)?.kind !== last || ofKind(events, last).length > 1) yield `${last} is not last, once`;
}

function* runOrderFaults(job: Job, run: SeenRun) {
  const { events, result } = run;
  yield* bracketFaults(events, "pipeline:start", "pipeline:end");
  if (!result) return;
  if (ofKind(events, "pipeline:end")[0]?.status !== "completed") yield "pipeline:end does not say completed";
  const place = (kind: string, id: string) =>
    events.findIndex((event) => event.kind === kind && "stageId" in event && event.stageId === id);
  for (const { id, needs } of pipelineOf(job, 1, versionOf(run)).plan.stages) {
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
    } else if (event.kind === "stage:llm-fallback") {
      if (phase !== "idle" || event.attempt !== attempt) yield `a fallback does not follow the retry of ${attempt}`;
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
