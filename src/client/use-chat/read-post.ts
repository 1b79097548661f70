// `useChat` posts its whole account of the conversation. Only the new message, or new answers to approvals, is read.
import { z } from "zod";
import { parseJson } from "../../models/answer.js";
import { StageError } from "../../protocol/stage-error.js";
import { clip } from "../../protocol/text.js";

/** Far above what a page holds of a long session. */
const MAX_BODY_BYTES = 32_000_000;
const MAX_REASON_LENGTH = 2_000;

const bodySchema = z.object({
  id: z.string().min(1),
  trigger: z.enum(["submit-message", "regenerate-message"]).optional(),
  messageId: z.string().nullish(),
  messages: z.array(z.unknown()).optional(),
  /** A page can send its last message alone, in place of `messages`. */
  message: z.unknown().optional(),
});

const messageSchema = z.object({
  id: z.string(),
  role: z.enum(["user", "assistant"]),
  parts: z.array(
    z.object({
      type: z.string(),
      text: z.string().optional(),
      state: z.string().optional(),
      toolCallId: z.string().optional(),
      approval: z.object({ id: z.string(), approved: z.boolean().optional(), reason: z.string().nullish() }).optional(),
    }),
  ),
});

export type PostBody = z.output<typeof bodySchema>;

export interface Question {
  type: "question" | "regenerate";
  id: string;
  text: string;
}

export interface Answers {
  type: "answers";
  /** The assistant's message that asked. */
  messageId: string;
  answers: { approvalId: string; approved: boolean; reason?: string }[];
  /** The tool calls that the page shows. They only decide what it is sent again. */
  toolCallIds: string[];
}

function invalid(message: string): StageError {
  return new StageError(message, { code: "invalid_input" });
}

export async function readBody(request: Request): Promise<PostBody> {
  // A form on another site can post text without the browser asking first, and cannot post JSON.
  if (!/^application\/json\b/i.test(request.headers.get("content-type") ?? "")) {
    throw invalid("The content type must be application/json.");
  }
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for await (const piece of request.body ?? []) {
    bytes += piece.length;
    if (bytes > MAX_BODY_BYTES) throw new StageError("The request is too large.", { code: "payload_too_large" });
    pieces.push(piece);
  }
  const body = bodySchema.safeParse(parseJson(Buffer.concat(pieces).toString()));
  if (body.error) throw invalid(`The body is not what useChat sends: ${z.prettifyError(body.error)}`);
  return body.data;
}

export function postedBy({ trigger, messageId, messages = [], message }: PostBody): Question | Answers {
  const isMeant = (each: unknown): boolean => {
    const { id, role } = Object(each);
    return trigger === "regenerate-message" ? role === "user" : role === "assistant" && id === messageId;
  };
  const last = messageSchema.safeParse(message ?? messages.findLast(isMeant) ?? messages.at(-1));
  if (last.error) throw invalid(`The last message is invalid: ${z.prettifyError(last.error)}`);
  const { id, role, parts } = last.data;

  if (role === "user") {
    if (parts.some(({ type }) => type === "file")) throw invalid("A message can hold text, but no files.");
    const text = parts.flatMap((part) => (part.type === "text" ? (part.text ?? []) : [])).join("\n");
    return { type: trigger === "regenerate-message" ? "regenerate" : "question", id, text };
  }
  const answers = parts.flatMap(({ state, approval }) => {
    if (state !== "approval-responded" || approval?.approved === undefined) return [];
    const { id: approvalId, approved, reason } = approval;
    return { approvalId, approved, reason: reason ? clip(reason, MAX_REASON_LENGTH) : undefined };
  });
  if (answers.length === 0) throw invalid("The last message is neither a user's nor an answer to an approval.");
  return { type: "answers", messageId: id, answers, toolCallIds: parts.flatMap(({ toolCallId }) => toolCallId ?? []) };
}
