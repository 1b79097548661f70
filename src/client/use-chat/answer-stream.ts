import { encode } from "eventsource-encoder";
import { StageError } from "../../protocol/stage-error.js";
import type { Run } from "../run.js";
import { FrameReader, SSE_HEADERS } from "../sse-body.js";
import { AnswerWriter, unfinishedChunks } from "./answer-writer.js";
import { keptChunks } from "./history.js";
import { answerIdOf, type UiChunk, type Viewer } from "./protocol.js";

export interface AnswerOptions {
  viewer: Viewer;
  protocol: 6 | 7;
  /** Set when the run cannot be a regeneration, which saves reading its input. */
  isNewQuestion?: boolean;
  /** For a run that is queued: waits until no turn is ahead of it. */
  untilFirst?(signal: AbortSignal): Promise<void>;
  /** Set when the page has the message up to these approvals, with these tool calls, and goes on from there. */
  after?: { approvalIds: string[]; toolCallIds: string[] };
}

const HEADERS = { ...SSE_HEADERS, "cache-control": "no-cache", "x-vercel-ai-ui-message-stream": "v1" };
const RESTARTED: UiChunk = { type: "error", errorText: "The answer was begun again (stream_restarted). Resume it." };

/** A run's answer as a UI message stream. It ends with the run, or when the run waits for this user's approval. */
export function answerResponse(run: Run, request: Request, options: AnswerOptions): Response {
  const frameOf = (chunk: UiChunk): string => encode({ data: JSON.stringify(chunk) });
  async function* frames(signal: AbortSignal): AsyncGenerator<string> {
    try {
      for await (const chunks of answerChunks(run, options, signal)) yield chunks.map(frameOf).join("");
    } catch (error) {
      if (!StageError.is(error)) throw error;
      yield unfinishedChunks(error.code).map(frameOf).join("");
    }
    yield encode({ data: "[DONE]" });
  }
  const start = frameOf({ type: "start", messageId: answerIdOf(run.id) });
  return new Response(new FrameReader(frames, request.signal).body(start), { headers: HEADERS });
}

/** What has happened is read first and sent in one piece, without the attempts that have been replaced since. */
async function* answerChunks(run: Run, options: AnswerOptions, signal: AbortSignal): AsyncGenerator<UiChunk[]> {
  const { viewer, protocol, after } = options;
  const writer = new AnswerWriter(viewer);
  const isNew = (chunk: UiChunk): boolean =>
    chunk.type !== "tool-input-available" || !after?.toolCallIds.includes(chunk.toolCallId);

  // It only spares the run a wait, so if it fails the run is waited for all the same.
  await options.untilFirst?.(signal).catch(() => undefined);
  const past = run.events({ follow: false, signal });
  const { toolRounds = [] } = options.isNewQuestion ? {} : Object(await run.input(signal));
  let caughtUp = keptChunks(toolRounds, viewer);
  let hasEnded = false;
  for await (const delivery of past.deliveries()) {
    const { event } = delivery;
    for (const chunk of writer.take(delivery)) append(caughtUp, chunk);
    hasEnded ||= event.kind === "pipeline:end";
    if (event.kind === "stage:approval-requested" && after?.approvalIds.includes(event.approvalId)) {
      caughtUp = caughtUp.filter((chunk) => "toolCallId" in chunk);
    }
  }
  const questions = hasEnded ? [] : writer.pause();
  yield [...caughtUp, ...questions].filter(isNew);
  if (hasEnded || questions.length > 0) return;

  for await (const delivery of run.events({ after: past.cursor, signal }).deliveries()) {
    const chunks = writer.take(delivery);
    // Version 6 has no way to take text back.
    if (protocol === 6 && chunks.some(({ type }) => type === "reset-step")) return yield [RESTARTED];
    const asked = writer.pause();
    if (chunks.length + asked.length > 0) yield [...chunks, ...asked].filter(isNew);
    if (asked.length > 0) return;
  }
}

/** Adds a chunk to those that have not been sent. Deltas are joined, so that a long answer is reloaded at once. */
function append(chunks: UiChunk[], chunk: UiChunk): void {
  const last = chunks.at(-1);
  if (chunk.type === "reset-step") chunks.length = chunks.findLastIndex(({ type }) => type === "start-step") + 1;
  else if (last && "delta" in last && "delta" in chunk && last.id === chunk.id) last.delta += chunk.delta;
  else chunks.push(chunk);
}
