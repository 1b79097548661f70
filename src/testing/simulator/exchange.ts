import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { buffer, json } from "node:stream/consumers";
import { encode } from "eventsource-encoder";
import { z } from "zod";
import { badRequest, errorBody, parseBody } from "./api-error.js";
import type { RequestRecord } from "./ledger.js";
import type { Faults } from "./options.js";
import type { HttpError, Reply } from "./reply.js";
import { newId } from "./script.js";

/** `fetch` throws away what it has not yet read when a socket dies, so a planned cut leaves it a moment. */
const CUT_GRACE_MS = 25;

/** One HTTP request and its answer, as JSON or as a stream of events. */
export class Exchange {
  readonly headers: IncomingHttpHeaders;
  body: Record<string, unknown> = {};
  /** Sent with the answer, whatever that is. */
  replyHeaders: Record<string, string> = {};
  streaming = false;
  private deltas = 0;
  private muted = false;

  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    readonly record: RequestRecord,
  ) {
    this.headers = request.headers;
  }

  /** Empty if the request has none. */
  get apiKey(): string {
    return String(this.headers["api-key"] ?? /^Bearer (.+)$/i.exec(this.headers.authorization ?? "")?.[1] ?? "");
  }

  get query(): URLSearchParams {
    return new URLSearchParams(this.request.url?.split("?")[1]);
  }

  async readForm(): Promise<Record<string, unknown>> {
    const headers = { "content-type": this.headers["content-type"] ?? "" };
    const form = await new Response(await buffer(this.request), { headers }).formData().catch(() => {
      throw badRequest("The body of the request is not a multipart form.");
    });
    return Object.fromEntries(form);
  }

  async readBody(): Promise<void> {
    const body = await json(this.request).catch(() => {
      throw badRequest("The body of the request is not valid JSON.");
    });
    this.body = parseBody(z.looseObject({}), body);
    this.record.body = this.body;
  }

  /** Calls back when the answer is over or the caller has left, at once if that has already happened. */
  onClose(listener: () => void): void {
    if (this.response.closed) listener();
    else this.response.once("close", listener);
  }

  /** Plays a reply's faults between accepting a request and answering it. False means that nobody is left to answer. */
  async survives({ holdId, dropBeforeId }: Reply): Promise<boolean> {
    if (holdId) await Promise.allSettled([holdId]);
    if (dropBeforeId) this.cut();
    return !this.response.destroyed;
  }

  json(body: unknown): void {
    this.head(200, { "content-type": "application/json" });
    this.response.end(JSON.stringify(body));
  }

  bytes(content: Buffer): void {
    this.head(200, { "content-type": "application/octet-stream" });
    this.response.end(content);
  }

  fail(error: HttpError): void {
    if (this.response.headersSent) {
      this.cut();
      return;
    }
    this.head(error.status, {
      // The API sends the JSON of a refused key as plain text.
      "content-type": error.status === 401 ? "text/plain" : "application/json",
      ...(error.retryAfterMs !== undefined && { "retry-after-ms": error.retryAfterMs }),
      ...(error.retryAfter !== undefined && { "retry-after": error.retryAfter }),
    });
    this.response.end(JSON.stringify({ error: errorBody(error) }));
  }

  openStream(): void {
    this.streaming = true;
    this.head(200, { "content-type": "text/event-stream; charset=utf-8" });
    this.response.flushHeaders();
  }

  send(data: string, event?: string): void {
    if (!this.muted) this.response.write(encode({ event, data }));
  }

  /** Notes that a delta was sent, and breaks the stream if a fault says that it was the last. */
  countDelta({ dropEvery = Infinity, endEvery = Infinity }: Faults): void {
    this.deltas++;
    if (this.deltas >= endEvery) this.end();
    if (this.deltas >= dropEvery && !this.muted) {
      this.muted = true;
      setTimeout(() => this.cut(), CUT_GRACE_MS).unref();
    }
  }

  end(): void {
    if (!this.muted) this.response.end();
    this.muted = true;
  }

  cut(): void {
    this.muted = true;
    this.response.destroy();
  }

  private head(status: number, headers: Record<string, string | number>): void {
    this.record.status = status;
    this.response.writeHead(status, { ...this.replyHeaders, ...headers, "x-request-id": newId("req_") });
  }
}
