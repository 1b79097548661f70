// How clients talk to a session's workflow, and how that talks to its activities.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import type { Failure } from "../result.js";
import { type Tags, tagsProblem } from "../tags.js";
import { clip } from "../text.js";
import type { RunOptions } from "../wire.js";
import type { Cut, Turn, TurnOutcome } from "./turn.js";

export const SESSION = {
  workflow: "restage:session",
  signal: { message: "restage:message", stop: "restage:stop", delete: "restage:delete" },
  query: { receipt: "restage:receipt", conversation: "restage:conversation" },
  activity: {
    lookUp: "restage:session-look-up",
    readTurn: "restage:session-read-turn",
    save: "restage:session-save",
    delete: "restage:session-delete",
  },
  /** The memo that holds a session's `epoch` once its first workflow has continued as new. */
  epochMemo: "restageEpoch",
} as const;

export const IF_BUSY = ["queue", "interrupt", "reject"] as const;
export type IfBusy = (typeof IF_BUSY)[number];

/** The payload of the message signal. */
export interface SentMessage extends Pick<RunOptions, "tags" | "tokenBudget" | "trace"> {
  id: string;
  text: string;
  ifBusy?: IfBusy;
  /** Further fields of the turn's chat request. A regeneration without any has those of its message. */
  request?: Record<string, unknown>;
  /** In place of `text`: answers the last message again. With `of`, only if that is the last message's id. */
  regenerate?: { of?: string };
  /** Tells apart two sendings of one message, of which one may be refused. Default: `id`. */
  ticket?: string;
}

/** What has become of a message. After `dropped` its run will never exist. */
export type Receipt =
  | { state: "unread" | "unknown" }
  | { state: "refused"; error: Failure }
  | { state: "waiting" | "running" | "ended" | "dropped"; runId: string };

/** A message that has been accepted, and whose turn has not been recorded. */
export interface OpenTurn {
  id: string;
  text: string;
  runId: string;
  /** Set when it answers the last message again. */
  regenerates?: boolean;
  /** Set once it has been told to stop. */
  stopped?: boolean;
}

export interface Conversation {
  /** Absent until the session has accepted a message. */
  tags?: Tags;
  /** The turns that the workflow holds. Any before them are in the pipeline's store. */
  turns: Turn[];
  /** The first of these is running, and the others wait. */
  open: OpenTurn[];
  /** Set while the workflow has signals that it has not acted on. */
  unread?: boolean;
}

export interface SessionRef {
  pipeline: string;
  /** The pipeline's id, a slash, and the session's id. */
  session: string;
}

export interface LookUpArgs extends SessionRef {
  /** A message that the workflow does not hold, and that the store may. */
  messageId?: string;
  /** Asks for what the store has of a session whose workflow is new. */
  restore?: boolean;
  /** Asks whether this run has closed. */
  runId?: string;
}

/** What a session last heard of its pipeline and its workers. A deploy may change any of it. */
export interface Setup {
  hasStore?: boolean;
  screensMessages?: boolean;
  /** The largest value that the workers' data converter can carry. */
  payloadLimit?: number;
}

export interface LookedUp {
  setup?: Setup;
  earlier?: { text: string; runId?: string };
  restored?: { tags: Tags; turns: Turn[]; cut?: Cut };
  hasClosed?: boolean;
}

export interface ReadTurnArgs extends SessionRef {
  runId: string;
  /** How large the outcome may be. */
  room: number;
}

export interface TurnReading {
  outcome: TurnOutcome;
  /** Absent if the worker that read the turn does not have the pipeline. */
  setup?: Setup;
}

export interface SaveArgs extends SessionRef {
  turns: Turn[];
  tags: Tags;
}

const MAX_ID_LENGTH = 200;
const KEYS = ["id", "text", "ifBusy", "request", "regenerate", "ticket", "tags", "tokenBudget", "trace"];

export function sessionWorkflowId(session: string): string {
  return `${SESSION.workflow}/${session}`;
}

/** A pipeline's id has no slash, so a session's workflow id says which pipeline it runs. */
export function sessionOf(workflowId: string): SessionRef | undefined {
  const [, session, pipeline] = /^restage:session\/(([^/]+)\/.+)$/s.exec(workflowId) ?? [];
  return session && pipeline ? { session, pipeline } : undefined;
}

/** The id of a message's run. `epoch` is new after each delete, so that an id which is used again shares no run. */
export function turnRunId(session: string, epoch: string, messageId: string): string {
  const hash = bytesToHex(sha256(utf8ToBytes(JSON.stringify([session, epoch, messageId]))));
  return `${clip(session, 100)}/${hash.slice(0, 24)}`;
}

/** Says why a value cannot be the id of a session or a message. */
export function idProblem(id: unknown): string | undefined {
  const fits = typeof id === "string" && id.length > 0 && id.length <= MAX_ID_LENGTH && !/[\p{Cc}\p{Cs}]/u.test(id);
  return fits ? undefined : `must be 1 to ${MAX_ID_LENGTH} whole characters, none of them a control character.`;
}

/** Says what is wrong with a message. Any Temporal client can send one, so nothing about it is taken on trust. */
export function messageProblem(message: SentMessage): string | undefined {
  const { id, text, ifBusy = "queue", request = {}, regenerate, tags = {} } = message;
  const stray = Object.keys(message).find((key) => !KEYS.includes(key));
  if (stray !== undefined) return `there is no field ${JSON.stringify(clip(stray, 100))}. The message goes in "text".`;
  if (idProblem(id)) return `its id ${idProblem(id)}`;
  if (!regenerate && (typeof text !== "string" || text.trim() === "")) return "it has no text.";
  if (!IF_BUSY.includes(ifBusy)) return `"ifBusy" must be one of ${IF_BUSY.join(", ")}.`;
  if (typeof request !== "object" || request === null) return `"request" must be an object.`;
  if ("messages" in request) return `the session keeps the conversation, so it takes no "messages".`;
  return tagsProblem(tags);
}
