import { randomUUID } from "node:crypto";
import type { Pipeline } from "../../pipeline/definition.js";
import { isPipeline } from "../../pipeline/pipeline.js";
import type { SessionMessage, Turn } from "../../protocol/session/turn.js";
import { type IfBusy, idProblem, SESSION, type SentMessage } from "../../protocol/session/wire.js";
import type { Tags } from "../../protocol/tags.js";
import type { Backend } from "../backend.js";
import { checkedTags } from "../checked-tags.js";
import { Run } from "../run.js";
import { RunLink } from "../run-link.js";
import { SessionReader, type SessionView } from "./read-session.js";
import { sendMessage } from "./send-message.js";
import { polls, refusalError, SessionLink } from "./session-link.js";
import { TurnLink } from "./turn-link.js";

export interface SessionOptions {
  /** Whose session it is. Every turn has them, and a session refuses tags other than its first. */
  tags?: Tags;
  /** For each turn, as in `start`. */
  tokenBudget?: number;
}

export interface SendOptions {
  /** Sending an id again gives back the turn that it had. Default: a new id. */
  id?: string;
  /** What happens to a message that is sent during a turn. Default `"queue"`. */
  ifBusy?: IfBusy;
}

export interface RegenerateOptions extends Pick<SendOptions, "id"> {
  /** It is refused unless this is the id of the last message. */
  messageId?: string;
  /** Further fields of the chat request. Default: those that the message was sent with. */
  request?: Record<string, unknown>;
}

/** A chat request without its `messages`. */
type Question = { query: string; messages?: never; [field: string]: unknown };

interface Sent<Output> {
  run: Run<Output>;
  isQueued: boolean;
}

/** A handle on a conversation. It holds nothing open. */
export class Session<Output = unknown> {
  private readonly link: SessionLink;
  private readonly reader: SessionReader;
  private readonly pipeline?: Pipeline;

  constructor(
    backend: Backend,
    pipeline: Pipeline | string,
    readonly id: string,
    private readonly options: SessionOptions,
  ) {
    this.pipeline = isPipeline(pipeline) ? pipeline : undefined;
    const name = this.pipeline?.id ?? pipeline;
    const isChat =
      typeof name === "string" && /^[^/]+$/.test(name) && (this.pipeline?.plan.answerStage ?? !this.pipeline);
    if (!isChat) throw new TypeError("session() takes a chatPipeline, or the id of one.");
    if (idProblem(id)) throw new TypeError(`A session's id ${idProblem(id)}`);
    checkedTags(options.tags);
    this.link = new SessionLink(backend, `${name}/${id}`);
    this.reader = new SessionReader(this.link, this.pipeline, options.tags);
  }

  /** Adds a message, and gives the run that answers it. Rejects with a `StageError` if the session refuses it. */
  async send(message: string | Question, options: SendOptions = {}): Promise<Run<Output>> {
    return (await this.enqueue(message, options)).run;
  }

  /** Answers the last message again, in place of the answer that it has. Its tool calls are kept, and not run again. */
  async regenerate({ id = randomUUID(), messageId, request }: RegenerateOptions = {}): Promise<Run<Output>> {
    return (await this.deliver({ id, text: "", regenerate: { of: messageId }, request })).run;
  }

  /** The conversation with its tool calls, oldest first. It ends with the messages that have no answer yet. */
  async messages(): Promise<SessionMessage[]> {
    const { turns, open } = await this.view();
    return [
      ...turns.flatMap(({ messages }) => messages),
      ...open.map(({ text }) => ({ role: "user" as const, content: text })),
    ];
  }

  /** The turns that have ended, each with its messages, status and usage. */
  async turns(): Promise<Turn[]> {
    return (await this.view()).turns;
  }

  /** The run of the turn that is under way, if one is. */
  async current(): Promise<Run<Output> | undefined> {
    const [turn] = (await this.view({ last: 1 })).open;
    return turn && this.run(turn.runId, { isOpen: true });
  }

  /** Stops the turn that is under way, and keeps its text so far. Messages that are queued go on. */
  async stop(): Promise<void> {
    await this.reader.checkTags();
    await this.link.stop(undefined);
    await this.reader.untilStopped();
  }

  /** Stops every turn, and removes the conversation. The id can then begin a new session. */
  async delete(): Promise<void> {
    const { link } = this;
    await this.reader.checkTags();
    const ticket = randomUUID();
    const runId = await link.signalWithStart(SESSION.signal.delete, ticket);
    const { signal, release } = link.backend.wait(undefined, link.backend);
    try {
      for await (const _ of polls(signal)) {
        const receipt = await link.receipt(ticket, ticket, runId, signal);
        if (receipt?.state === "refused") throw refusalError(receipt.error);
        if (receipt?.state === "unknown") return;
      }
    } finally {
      release();
    }
  }

  /** @internal Like `send`, and says whether the message has to wait for another turn. */
  enqueue(message: string | Question, { id = randomUUID(), ifBusy }: SendOptions): Promise<Sent<Output>> {
    const { query: text, ...request } = typeof message === "string" ? { query: message } : Object(message);
    return this.deliver({ id, text, ifBusy, request: Object.keys(request).length > 0 ? request : undefined });
  }

  /** @internal The turns, or only the `last` ones, and the messages that have no answer yet. */
  view({ last }: { last?: number } = {}): Promise<SessionView> {
    return this.reader.read(last);
  }

  /** @internal One of the session's runs. One that `isOpen` may not have begun. */
  run(runId: string, { isOpen }: { isOpen: boolean }): Run<Output> {
    const { link, reader } = this;
    const receipt = async (signal: AbortSignal) => reader.receiptOfRun(runId, signal);
    return new Run(isOpen ? new TurnLink(link, runId, receipt) : new RunLink(link.backend, runId), this.pipeline);
  }

  private async deliver(message: SentMessage): Promise<Sent<Output>> {
    const { tags, tokenBudget } = this.options;
    const { turn, isQueued } = await sendMessage(this.link, { ...message, tags, tokenBudget });
    return { run: new Run(turn, this.pipeline), isQueued };
  }
}
