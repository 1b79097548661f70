// A session's dealings with its pipeline. Each gives `null` as a local activity that lacks it, and another worker is asked.
import { ApplicationFailure, Context } from "@temporalio/activity";
import { untilAborted } from "../../src/abort.js";
import type { Pipeline } from "../../src/pipeline/definition.js";
import { MAX_SESSION_BYTES } from "../../src/protocol/limits.js";
import { cutToFit, turnsToHold } from "../../src/protocol/session/state.js";
import type { SessionStore } from "../../src/protocol/session/turn.js";
import type { LookedUp, LookUpArgs, SaveArgs, SessionRef, Setup } from "../../src/protocol/session/wire.js";
import { messageOf } from "../../src/protocol/text.js";
import { findPipeline } from "../planning/plan.js";
import type { WorkerState } from "../worker-state.js";

/** A session answers no query while it waits for its store, so that wait is short. */
const STORE_MS = 5_000;

function findChat(worker: WorkerState, { pipeline: id }: SessionRef): Pipeline | null {
  const pipeline = findPipeline(worker, id, {});
  if (!pipeline || pipeline.plan.answerStage !== undefined) return pipeline;
  throw ApplicationFailure.nonRetryable(`"${id}" is not a chatPipeline, so it has no sessions.`, "invalid_input");
}

export function setupOf({ payloadLimit }: WorkerState, { sessionStore, screensMessages = false }: Pipeline): Setup {
  return { hasStore: sessionStore !== undefined, screensMessages, payloadLimit };
}

async function inStore<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await untilAborted(AbortSignal.timeout(STORE_MS), work);
  } catch (error) {
    throw ApplicationFailure.nonRetryable(`The session's store failed: ${messageOf(error)}`, "store_unavailable");
  }
}

/** Finds out what a session needs to know before it can take a message. */
export async function lookUp(worker: WorkerState, args: LookUpArgs): Promise<LookedUp | null> {
  const pipeline = findChat(worker, args);
  if (!pipeline) return null;
  const { sessionStore: store } = pipeline;
  const run = args.runId === undefined ? undefined : Context.current().client.workflow.getHandle(args.runId);
  const hasClosed = run && (await run.describe()).status.name !== "RUNNING";
  const stored = store && (await inStore(() => readStore(store, args)));
  return { setup: setupOf(worker, pipeline), hasClosed, ...stored };
}

async function readStore(store: SessionStore, args: LookUpArgs): Promise<Pick<LookedUp, "earlier" | "restored">> {
  const { session, messageId, restore } = args;
  const turn = messageId === undefined ? undefined : await store.find(session, messageId);
  const earlier = turn && { text: turn.messages[0]?.content ?? "", runId: turn.runId };
  const stored = restore ? await store.read(session) : undefined;
  if (!stored) return { earlier };
  const cut = cutToFit(stored.turns, stored.turns.findLast((each) => each.cut)?.cut, MAX_SESSION_BYTES);
  return { earlier, restored: { ...stored, cut, turns: turnsToHold(stored.turns, cut, Number.POSITIVE_INFINITY) } };
}

/** Says whether the turns are saved. They are not if a deploy has taken the store away. */
export async function saveTurns(worker: WorkerState, args: SaveArgs): Promise<boolean | null> {
  const pipeline = findChat(worker, args);
  const store = pipeline?.sessionStore;
  if (store) await inStore(() => store.save(args.session, args.turns, args.tags));
  return pipeline && store !== undefined;
}

export async function deleteTurns(worker: WorkerState, args: SessionRef): Promise<true | null> {
  const pipeline = findChat(worker, args);
  const store = pipeline?.sessionStore;
  if (store) await inStore(() => store.delete(args.session));
  return pipeline && true;
}
