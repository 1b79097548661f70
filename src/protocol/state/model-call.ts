// The state machine of one model call. `transition` is how the run's memory of the call changes, and `nextAction` is
// what an execution does about it. Both are pure.
//
//             requested              saved
//    idle ────────────────▶ sent ────────────▶ saved ◀─┐ chunks, resumed,
//     ▲                      │                  │ └────┘ failed (resume)
//     └──────────────────────┴──────────────────┘
//       answered, called-tools, failed, dropped
import { endOf, type Lengths } from "../chunks.js";
import type { FailedFact, ModelFact, Sender } from "../facts.js";
import type { ModelRef } from "../identity.js";

export interface SentRequest {
  model: ModelRef;
  /** See `RequestedFact`. */
  digest: string;
  inherited?: boolean;
  /** The execution that sent it. */
  step: string;
  sender?: Sender;
}

export interface SavedResponse {
  request: SentRequest;
  responseId: string;
}

/** `lengths` says how much of the response has been recorded. */
export type CallPhase =
  /** No request is open. */
  | { name: "idle" }
  /** A request may have reached the provider, and nothing but its sender can read the response. */
  | { name: "sent"; request: SentRequest; lengths: Lengths; signsOfLife: number }
  /** The response has an id by which any execution can attach to it. */
  | ({ name: "saved"; lengths: Lengths } & SavedResponse);

export const IDLE: CallPhase = { name: "idle" };

export type CallInput =
  | { type: "requested"; request: SentRequest }
  | Exclude<ModelFact, { type: "requested" }>
  | FailedFact
  /** The stage has ended, so nobody will hear how the request went. */
  | { type: "dropped" };

export interface Transition {
  phase: CallPhase;
  /** A response that may still be generating and that nobody will read. It is to be cancelled. */
  abandoned?: SavedResponse;
}

export function transition(phase: CallPhase, input: CallInput): Transition {
  const saved = phase.name === "saved" ? phase : undefined;
  switch (input.type) {
    case "requested":
      return { phase: { name: "sent", request: input.request, lengths: {}, signsOfLife: 0 }, abandoned: saved };
    case "awaiting-id":
      return { phase: phase.name === "sent" ? { ...phase, signsOfLife: phase.signsOfLife + 1 } : phase };
    case "saved": {
      if (phase.name === "idle") return { phase };
      const { request, lengths } = phase;
      return { phase: { name: "saved", request, responseId: input.responseId, lengths } };
    }
    case "text":
    case "reasoning":
    case "citations": {
      if (phase.name === "idle") return { phase };
      const recorded = phase.lengths[input.type] ?? 0;
      if (input.offset > recorded) return { phase };
      return { phase: { ...phase, lengths: { ...phase.lengths, [input.type]: Math.max(recorded, endOf(input)) } } };
    }
    case "answered":
    case "called-tools":
      return { phase: IDLE };
    case "failed":
      if (input.next === "resume") return { phase };
      return { phase: IDLE, abandoned: input.abandoned ? saved : undefined };
    case "dropped":
      return { phase: IDLE, abandoned: saved };
    case "conversation":
    case "created":
    case "resumed":
      return { phase };
  }
}

/** How long the sender of a request may be silent before its id is taken to be lost. It may only be slow or paused. */
export const LATE_ID_MS = 15_000;
/** How long a saved response is offered to other workers when this one cannot read it. */
export const READER_PATIENCE_MS = 60_000;
/** Far more than deploys and accidents cause in one round. Each costs a heartbeat timeout and no tokens. */
export const MAX_CRASHES = 25;

/** What an execution knows besides the phase. */
export interface Situation {
  /** Executions of this step that were lost without a word. */
  crashes: number;
  /** Whether the open request was sent before a reset and, if so, whether the stage would still send the same one. */
  reset?: "same-request" | "changed-request";
  /** Whether this worker has a model that can attach to the response, and one whose key the provider accepts for it. */
  reader: "none" | "refused" | "ready";
  /** How long this execution has gone without a sign of life from the request's sender. */
  silentMs: number;
  /** How long the step has been passed from worker to worker for want of a reader. */
  passedOnMs: number;
}

export type GiveUpReason = "crashes" | "reset" | "id-lost" | "no-reader";

export type CallAction =
  | { name: "request" }
  | { name: "attach"; response: SavedResponse; lengths: Lengths }
  | { name: "wait-for-id" }
  | { name: "pass-on" }
  /** Fails the attempt, so that the run records the loss before anything more is paid for. */
  | { name: "give-up"; reason: GiveUpReason };

export function nextAction(phase: CallPhase, situation: Situation): CallAction {
  const { crashes, reset, reader, silentMs, passedOnMs } = situation;
  if (crashes >= MAX_CRASHES) return { name: "give-up", reason: "crashes" };
  if (phase.name === "idle") return { name: "request" };
  // Within one run the open response is the answer, even if the prompt would come out differently now. After a reset
  // it is only if the request is still the same, because a reset is how people apply a fix.
  if (reset === "changed-request") return { name: "give-up", reason: "reset" };

  if (phase.name === "sent") {
    // A sender from before a reset signals the run that the reset has closed, so its id can never come.
    const mayCome = reader !== "none" && !reset && silentMs < LATE_ID_MS;
    return mayCome ? { name: "wait-for-id" } : { name: "give-up", reason: "id-lost" };
  }

  // A simulator's responses end with it, so no other worker is waited for.
  const worthWaiting = passedOnMs < READER_PATIENCE_MS && !phase.request.model.simulated;
  if (reader !== "ready" && worthWaiting) return { name: "pass-on" };
  if (reader === "none") return { name: "give-up", reason: "no-reader" };
  // With a key that is still refused, attaching fails the attempt in the provider's own words.
  return { name: "attach", response: phase, lengths: phase.lengths };
}
