import { unescape as unescapePath } from "node:querystring";
import type { Awaitable, Pipeline } from "../../pipeline/definition.js";
import { isPipeline } from "../../pipeline/pipeline.js";
import { isToolShown } from "../../pipeline/tools-option.js";
import { CHAT_STAGE } from "../../protocol/session/turn.js";
import { IF_BUSY, type IfBusy, idProblem } from "../../protocol/session/wire.js";
import { StageError } from "../../protocol/stage-error.js";
import { NO_TAGS } from "../../protocol/tags.js";
import type { RestageClient } from "../client.js";
import type { SessionOptions } from "../session/session.js";
import { answer, ask, clearTheWay, type Visit } from "./act-on-post.js";
import { answerResponse } from "./answer-stream.js";
import { uiMessagesOf } from "./history.js";
import { postedBy, readBody } from "./read-post.js";

/** What a request may do. */
export interface ChatAccess extends SessionOptions {
  /** The session's id. Make it from the user's id as well as the chat's, as a browser can name any chat. */
  session: string;
  /** The tools whose approvals this user may answer. Default: none. */
  mayApprove?: readonly string[];
  /** Further fields of each turn's chat request, such as `needsRetrieval` and `metadata`. */
  request?: Record<string, unknown>;
}

export interface ChatHandlerOptions {
  /** Called for every request. Returning nothing gives 403. */
  authorize(request: Request, chatId: string): Awaitable<ChatAccess | undefined | null | false | "">;
  /** The major version of the page's `ai` package. Default 6, which version 7 reads too. */
  protocol?: 6 | 7;
  /** Sends the model's reasoning. It can quote prompts and tools' results. Default false. */
  reasoning?: boolean;
  /** For a message that is sent during a turn. Default `"queue"`. */
  ifBusy?: IfBusy;
}

/** The refusals that a browser has brought about, and may read. */
const STATUS_OF: Record<string, number> = {
  invalid_input: 400,
  forbidden: 403,
  id_conflict: 409,
  not_last: 409,
  not_waiting: 409,
  session_busy: 409,
  payload_too_large: 413,
  session_full: 413,
};

/** The messages of these are written for developers. */
const FOR_USERS: Record<string, string> = {
  id_conflict: "This chat cannot take that request (id_conflict).",
  session_full: "This chat is full (session_full). Begin another.",
};

const ROUTE = /\/(?<chatId>[^/]+)\/(?<action>stream|messages|stop)\/?$/;

/**
 * Serves a chat pipeline's sessions to the AI SDK's `useChat`. Mount it at a path, and at all that lies below it.
 * In place of a client it takes a function that makes one, which is called at the first request.
 */
export function chatHandler(
  client: RestageClient | (() => Promise<RestageClient>),
  pipeline: Pipeline,
  options: ChatHandlerOptions,
): (request: Request) => Promise<Response> {
  const stage = isPipeline(pipeline) ? pipeline.stages.get(CHAT_STAGE.model) : undefined;
  if (stage?.kind !== "llm") throw new TypeError("chatHandler takes a client, a chatPipeline and options.");
  const { protocol = 6, reasoning = false, ifBusy = "queue" } = checked(options);

  const connected = typeof client === "function" ? untilConnected(client) : async () => client;

  const visitOf = async (request: Request, chatId: string): Promise<Visit> => {
    const access = await options.authorize(request, chatId);
    if (!access) throw new StageError("Forbidden.", { code: "forbidden" });
    const { session: id, tags = NO_TAGS, tokenBudget, mayApprove = [] } = access;
    if (typeof id !== "string" || !Array.isArray(mayApprove)) {
      throw new TypeError("authorize must return { session: string, tags?, mayApprove?: string[] }, or nothing.");
    }
    if (idProblem(id)) throw new StageError(`The chat's id ${idProblem(id)}`, { code: "invalid_input" });
    const viewer = {
      reasoning,
      isShown: (tool: string) => isToolShown(stage, tool),
      mayApprove: (tool: string) => mayApprove.includes(tool),
    };
    const session = (await connected()).session(pipeline, id, { tags, tokenBudget });
    return { session, viewer, ifBusy, request: access.request };
  };

  async function post(request: Request): Promise<Response> {
    const body = await readBody(request);
    const visit = await visitOf(request, body.id);
    const posted = postedBy(body);
    const { viewer } = visit;
    if (posted.type !== "answers") {
      const isNewQuestion = posted.type === "question";
      const { run, isQueued } = await ask(visit, posted);
      const untilFirst = isQueued ? (signal: AbortSignal) => clearTheWay(visit, run, signal) : undefined;
      return answerResponse(run, request, { viewer, protocol, isNewQuestion, untilFirst });
    }
    const after = { approvalIds: posted.answers.map(({ approvalId }) => approvalId), toolCallIds: posted.toolCallIds };
    return answerResponse(await answer(visit, posted), request, { viewer, protocol, after });
  }

  async function route(request: Request): Promise<Response> {
    const { chatId, action } = ROUTE.exec(new URL(request.url).pathname)?.groups ?? {};
    if (request.method === "POST" && action !== "stop") return post(request);
    if (!chatId || request.method !== (action === "stop" ? "POST" : "GET")) return refusal(404, "No such route.");
    const { session, viewer } = await visitOf(request, unescapePath(chatId));
    const headers = { "cache-control": "no-store" };
    if (action === "messages") return Response.json(uiMessagesOf(await session.view(), viewer), { headers });
    if (action === "stop") await session.stop();
    const run = action === "stream" ? await session.current() : undefined;
    return run ? answerResponse(run, request, { viewer, protocol }) : new Response(null, { status: 204, headers });
  }

  return (request) =>
    route(request).catch((error: unknown) => {
      if (!StageError.is(error)) throw error;
      if (Object.hasOwn(STATUS_OF, error.code))
        return refusal(STATUS_OF[error.code], FOR_USERS[error.code] ?? error.message);
      process.emitWarning(`chatHandler answered 503: ${error.message}`, "Restage");
      return refusal(503, `The chat is not available (${error.code}).`);
    });
}

/** Keeps the first client that is made. After a failure the next request tries again. */
function untilConnected(connect: () => Promise<RestageClient>): () => Promise<RestageClient> {
  let connecting: Promise<RestageClient> | undefined;
  return () =>
    (connecting ??= connect().catch((error: unknown) => {
      connecting = undefined;
      throw error;
    }));
}

function checked(options: ChatHandlerOptions): ChatHandlerOptions {
  const { authorize, protocol = 6, ifBusy = "queue" } = options ?? {};
  if (typeof authorize !== "function") throw new TypeError(`chatHandler serves nothing without "authorize".`);
  if (protocol !== 6 && protocol !== 7) throw new TypeError(`chatHandler: "protocol" must be 6 or 7.`);
  if (!IF_BUSY.includes(ifBusy)) throw new TypeError(`chatHandler: "ifBusy" must be one of ${IF_BUSY.join(", ")}.`);
  return options;
}

function refusal(status: number | undefined, text: string): Response {
  return new Response(text, { status, headers: { "x-content-type-options": "nosniff" } });
}
