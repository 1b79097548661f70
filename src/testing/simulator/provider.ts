import { ApiError, badRequest } from "./api-error.js";
import type { Batch } from "./batch.js";
import { describePrompt, type Prompt } from "./conversation.js";
import type { Exchange } from "./exchange.js";
import { FileStore } from "./file-store.js";
import { Generation } from "./generation.js";
import { Ledger, type LedgerEntry, now } from "./ledger.js";
import type { Faults, SimulatorOptions } from "./options.js";
import { inputTokens, PromptCache } from "./prompt-cache.js";
import { RateLimiter } from "./rate-limiter.js";
import type { Reply, Responder, SimulatedRequest } from "./reply.js";
import { newId, writeScript } from "./script.js";
import type { StoredResponse } from "./stored-response.js";
import { type JsonSchema, strictModeProblem } from "./strict-mode.js";

function refuseUnlessStrict(schema: JsonSchema, what: string, param: string, code: string): void {
  const problem = strictModeProblem(schema);
  if (problem) throw badRequest(`Invalid schema for ${what}: ${problem}.`, param, code);
}

function checkSchemas({ format, tools }: Prompt): void {
  if (format?.strict && format.schema) {
    refuseUnlessStrict(format.schema, `response_format '${format.name}'`, "text.format.schema", "invalid_json_schema");
  }
  for (const { name, strict, parameters } of tools) {
    if (strict && parameters)
      refuseUnlessStrict(parameters, `function '${name}'`, "tools", "invalid_function_parameters");
  }
}

const liveTier = (asked: unknown): string => (typeof asked === "string" && asked !== "auto" ? asked : "default");

/** The state behind every endpoint, and the one path by which a request is accepted and billed. */
export class Provider {
  readonly responses = new Map<string, StoredResponse>();
  readonly files = new FileStore();
  readonly batches: Batch[] = [];
  readonly ledger: Ledger;
  readonly oneShotReplies: (Reply | string)[] = [];
  responder: Responder | Reply | string | undefined;
  faults: Faults = {};
  private readonly cache = new PromptCache();
  private readonly running = new Set<Generation>();
  private readonly limiter?: RateLimiter;
  private closed = false;

  constructor(readonly options: SimulatorOptions) {
    this.responder = options.reply;
    this.limiter = options.rateLimit && new RateLimiter(options.rateLimit);
    this.ledger = new Ledger(options.keep ?? Infinity, (id) => this.responses.delete(id));
  }

  /** Gives a generation that is in the ledger and has yet to be started. */
  async accept(prompt: Prompt, idPrefix: string, exchange: Exchange): Promise<Generation> {
    checkSchemas(prompt);
    this.checkRateLimit(prompt, exchange);
    const request = { ...describePrompt(prompt), body: exchange.body, headers: exchange.headers };
    const generation = await this.generate(prompt, idPrefix, request, liveTier(exchange.body.service_tier));
    const { entry } = generation;
    exchange.record.responseId = entry.id;
    this.ledger.entries.push(entry);
    this.running.add(generation);
    void generation.finished.then(() => {
      this.running.delete(generation);
      this.ledger.finish(entry);
    });
    return generation;
  }

  /** For a line of a batch, which is outside the live limits. The batch puts it in the ledger. */
  acceptLine(prompt: Prompt, idPrefix: string, sent: Pick<SimulatedRequest, "body" | "headers">): Promise<Generation> {
    checkSchemas(prompt);
    return this.generate(prompt, idPrefix, { ...describePrompt(prompt), ...sent }, "batch");
  }

  close(): void {
    this.closed = true;
    for (const batch of this.batches) batch.expire();
    for (const generation of this.running) generation.cancel();
  }

  private async generate(
    prompt: Prompt,
    idPrefix: string,
    request: SimulatedRequest,
    tier: string,
  ): Promise<Generation> {
    const reply = await this.replyTo(request);
    if (this.closed) throw new ApiError({ status: 503 });
    if (reply.httpError) throw new ApiError(reply.httpError);
    const script = writeScript(reply, prompt);
    const entry: LedgerEntry = {
      id: newId(idPrefix),
      model: prompt.model,
      request,
      tier,
      status: prompt.background ? "queued" : "in_progress",
      text: "",
      chunks: [],
      reasoningChunks: [],
      chunkTimes: [],
      usage: { ...this.cache.bill(prompt), output: 0, reasoning: 0 },
      cancelRequests: 0,
    };
    return new Generation(entry, script, reply, this.options);
  }

  private checkRateLimit(prompt: Prompt, exchange: Exchange): void {
    if (!this.limiter) return;
    const key = `${exchange.headers["api-key"] ?? exchange.headers.authorization}`;
    const tokens = Math.max(inputTokens(prompt), prompt.maxOutputTokens ?? 0);
    const { headers, refusal } = this.limiter.judge({ key, model: prompt.model, tokens }, now());
    exchange.replyHeaders = headers;
    if (refusal) throw new ApiError(refusal);
  }

  private async replyTo(request: SimulatedRequest): Promise<Reply> {
    const source = this.oneShotReplies.shift() ?? this.responder;
    const reply = typeof source === "function" ? await source(request) : source;
    return typeof reply === "string" ? { text: reply } : (reply ?? {});
  }
}
