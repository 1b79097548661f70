import { randomUUID } from "node:crypto";
import { findNonJson, jsonBytes } from "../../protocol/json.js";
import { MAX_SESSION_BYTES } from "../../protocol/limits.js";
import { messageProblem, SESSION, type SentMessage, turnRunId } from "../../protocol/session/wire.js";
import { StageError } from "../../protocol/stage-error.js";
import { currentTrace } from "../start.js";
import { polls, refusalError, type SessionLink } from "./session-link.js";
import { TurnLink } from "./turn-link.js";

/**
 * Temporal ends a workflow whose history reaches 50 MB, which only a worker can prevent. So a large message is not added
 * to a history that is far behind. Small ones meet the limit of 10,000 signals first, which Temporal refuses harmlessly.
 */
const SMALL_MESSAGE_BYTES = 2_000;
const BACKLOG_BYTES = 25_000_000;
/** How long a verdict is waited for once a worker has taken the message. */
const SLOW_WORKER_MS = 30_000;

/**
 * Sends a message as a signal, which needs no worker, and then asks the session what it made of it. If no worker answers,
 * the message is safe all the same, and a refusal is left for its run's handle to report.
 */
export async function sendMessage(
  link: SessionLink,
  message: SentMessage,
): Promise<{ turn: TurnLink; isQueued: boolean }> {
  await check(link, message);
  const { backend, workflowId, session } = link;
  const { id, ifBusy } = message;
  const ticket = randomUUID();
  const signalled = await link.signalWithStart(SESSION.signal.message, { ...message, ticket, trace: currentTrace() });
  const askForReceipt = (signal: AbortSignal) => link.receipt(id, ticket, signalled, signal);

  const { signal, release } = backend.wait(undefined, backend);
  try {
    for await (const waitedMs of polls(signal)) {
      const receipt = await askForReceipt(signal);
      if (receipt?.state === "refused") throw refusalError(receipt.error);
      if (receipt && "runId" in receipt) {
        return { turn: new TurnLink(link, receipt.runId, askForReceipt), isQueued: receipt.state === "waiting" };
      }
      if (receipt?.state === "unknown") break;
      // Whoever asks to be rejected needs to know now whether they were.
      if (!receipt && ifBusy !== "reject" && (waitedMs > SLOW_WORKER_MS || (await waitsForWorker(link)))) break;
    }
  } finally {
    release();
  }
  const { memo } = await backend.temporal.workflow.getHandle(workflowId, signalled).describe();
  const runId = turnRunId(session, String(memo?.[SESSION.epochMemo] ?? signalled), id);
  return { turn: new TurnLink(link, runId, askForReceipt, { isAccepted: false }), isQueued: false };
}

async function waitsForWorker(link: SessionLink): Promise<boolean> {
  const task = (await link.describe())?.raw.pendingWorkflowTask;
  return Boolean(task && !task.startedTime);
}

async function check(link: SessionLink, message: SentMessage): Promise<void> {
  const problem = messageProblem(message) ?? findNonJson(message.request, "request");
  if (problem) throw new StageError(`The message is invalid: ${problem}`, { code: "invalid_input" });
  const bytes = jsonBytes(message);
  if (bytes > MAX_SESSION_BYTES) {
    const limit = `${MAX_SESSION_BYTES / 1e6} MB`;
    throw new StageError(`The message has ${bytes} bytes, over the limit of ${limit}.`, { code: "payload_too_large" });
  }
  if (bytes > SMALL_MESSAGE_BYTES && ((await link.describe())?.historySize ?? 0) > BACKLOG_BYTES) {
    throw new StageError("The session has more messages than its workers have read.", { code: "session_busy" });
  }
}
