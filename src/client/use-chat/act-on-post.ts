import type { IfBusy } from "../../protocol/session/wire.js";
import { StageError } from "../../protocol/stage-error.js";
import type { OpenApproval } from "../../protocol/state/approvals.js";
import type { Run } from "../run.js";
import type { Session } from "../session/session.js";
import { polls } from "../session/session-link.js";
import { answerIdOf, type Viewer } from "./protocol.js";
import type { Answers, Question } from "./read-post.js";

/** One user's request to one session. */
export interface Visit {
  session: Session;
  viewer: Viewer;
  ifBusy: IfBusy;
  /** Further fields of a turn's chat request. */
  request?: Record<string, unknown>;
}

function hasCode(error: unknown, code: string): boolean {
  return StageError.is(error) && error.code === code;
}

function isFor(viewer: Viewer, { question }: OpenApproval): boolean {
  const { tool, callId } = Object(question);
  return typeof tool === "string" && typeof callId === "string" && viewer.mayApprove(tool);
}

/** Sends the user's message, and gives the run that answers it. */
export async function ask(visit: Visit, { type, id, text }: Question): Promise<{ run: Run; isQueued?: boolean }> {
  const { session, ifBusy, request = {} } = visit;
  if (type === "regenerate") {
    try {
      return { run: await session.regenerate({ messageId: id, request }) };
    } catch (error) {
      // A page tries again in this way after a message that never arrived.
      if (!hasCode(error, "unknown_message")) throw error;
    }
  }
  return session.enqueue({ ...request, query: text }, { id, ifBusy });
}

/**
 * Waits until `run` is first in line. A turn ahead of it that comes to wait for this user's approval is stopped: they
 * have written on, their page no longer shows the question, and their message would wait for ever.
 */
export async function clearTheWay({ session, viewer }: Visit, run: Run, signal: AbortSignal): Promise<void> {
  for await (const _ of polls(signal)) {
    const [first, ...behind] = (await session.view({ last: 1 })).open;
    if (!first || behind.every(({ runId }) => runId !== run.id)) return;
    const ahead = session.run(first.runId, { isOpen: true });
    try {
      for await (const event of ahead.events({ signal })) {
        if (event.kind !== "stage:approval-requested" || !isFor(viewer, event)) continue;
        if ((await ahead.status()).waiting.some((approval) => isFor(viewer, approval))) await ahead.cancel();
      }
    } catch (error) {
      if (!hasCode(error, "cancelled")) throw error;
    }
  }
}

/** Passes the user's answers on to the run that asked, and gives that run. An approval that is closed is passed over. */
export async function answer({ session, viewer }: Visit, { messageId, answers }: Answers): Promise<Run> {
  const { turns, open } = await session.view({ last: 1 });
  const runId = [open[0]?.runId, turns[0]?.runId].find((id) => id && answerIdOf(id) === messageId);
  if (!runId) throw new StageError("That message no longer waits for an approval.", { code: "not_waiting" });
  const run = session.run(runId, { isOpen: runId === open[0]?.runId });

  const { waiting } = await run.status();
  const pending = answers.flatMap(({ approvalId, ...value }) =>
    waiting.filter((each) => each.approvalId === approvalId).map((approval) => ({ approval, value })),
  );
  if (!pending.every(({ approval }) => isFor(viewer, approval))) {
    throw new StageError("This user may not answer that approval.", { code: "forbidden" });
  }
  for (const { approval, value } of pending) {
    await run.answer(approval.approvalId, value).catch((error: unknown) => {
      if (!hasCode(error, "not_waiting")) throw error;
    });
  }
  return run;
}
