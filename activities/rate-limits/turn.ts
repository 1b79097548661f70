import { setTimeout as sleep } from "node:timers/promises";
import { type LlmRequest, type Model, modelName } from "../../src/models/model.js";
import { ModelError } from "../../src/models/model-error.js";
import type { RateLimits } from "../../src/models/rate-limit-headers.js";
import { isOfBatch } from "../../src/protocol/identity.js";
import { RATE_LIMIT_WARNING } from "../../src/protocol/wire.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import { runOf } from "../execution/outbox.js";
import { refusalsSoFar } from "../execution/time-in-line.js";
import type { StepContext } from "../worker-state.js";
import { estimateTokens } from "./estimate-tokens.js";
import { type Line, NoPlaceInLine, type Place } from "./line.js";
import type { Ticket } from "./throttle.js";

/** A shorter wait is not worth a signal. */
const WARN_AFTER_MS = 2_000;
/** A call that is refused this often while others get through is refused for a reason of its own. */
const MAX_FREE_REFUSALS = 30;

export function placeOf({ context }: Execution, tokens: number): Place {
  return { tokens, isBatchRow: isOfBatch(runOf(context).workflowId), since: context.info.scheduledTimestampMs };
}

/** One request's way through its line: the wait, and then what the provider's reply teaches the calls behind it. */
export class Turn {
  private readonly tokens: number;
  private ticket?: Ticket;
  private isSent = false;

  /** There is no `line` for a call whose key has not been fetched. */
  constructor(
    private readonly context: StepContext,
    private readonly model: Model,
    private readonly line: Line | undefined,
    request: LlmRequest<unknown>,
  ) {
    this.tokens = estimateTokens(request);
  }

  /** Returns at once unless a limit is near. After `patienceMs` the call goes back to the task queue. */
  async wait(patienceMs: number): Promise<void> {
    const { line } = this;
    const { worker, execution } = this.context;
    if (!line) return;
    // No wait makes room for a request that is larger than the limit. Its size is a guess, so the provider is asked.
    const isTrial = this.tokens > line.throttle.tokenLimit && refusalsSoFar(execution.context) === 0;
    const place = isTrial ? { ...placeOf(execution, 0), since: 0 } : placeOf(execution, this.tokens);
    this.ticket = line.pass(place);
    if (this.ticket) return;

    let warning: Promise<void> | undefined;
    const warn = (): Promise<void> => {
      const message = `the call was put in line, as model "${modelName(this.model)}" is at its rate limit.`;
      warning ??= execution.outbox.flush({ type: "warning", code: RATE_LIMIT_WARNING, message });
      return warning;
    };
    // If the signal fails, awaiting it below reports that.
    using _timer = setTimeout(() => warn().catch(() => undefined), WARN_AFTER_MS);
    try {
      this.ticket = await worker.lines.wait(line, place, execution.signal, patienceMs);
    } catch (error) {
      if (error instanceof NoPlaceInLine) await warn();
      throw error;
    }
    await warning;
  }

  /** Await it just before sending. */
  async ready(): Promise<void> {
    const { line } = this;
    if (!line || !this.ticket) return;
    do {
      const now = performance.now();
      this.ticket = line.throttle.ready(now, this.ticket);
      line.advance();
      const holdMs = Math.ceil(this.ticket.at - now);
      if (holdMs > 0) await sleep(holdMs, undefined, { signal: this.context.execution.signal });
    } while (line.throttle.isOvertaken(Math.max(performance.now(), this.ticket.at), this.ticket));
    this.isSent = true;
  }

  /** The request will not be sent after all. */
  giveBack(): void {
    this.tell((line, ticket) => line.throttle.giveBack(ticket));
  }

  accepted(limits: RateLimits): void {
    this.tell((line, ticket) => line.throttle.accepted(ticket, limits));
  }

  answered(): void {
    this.tell((line) => line.throttle.served());
  }

  /** Learns from the request's failure, and gives what to throw in its place. */
  failed(error: unknown): unknown {
    const { worker, execution } = this.context;
    if (!this.isSent) this.giveBack();
    if (!ModelError.is(error)) return error;
    // A 429 while reading a response, or after some of its output, refuses no request.
    if (error.code !== "rate_limit" || error.billed || error.stillRunning) {
      this.answered();
      return error;
    }
    const { tokens } = error.rateLimits ?? {};
    if (tokens && this.tokens > tokens.limit && tokens.remaining >= tokens.limit * 0.9) {
      const message = `the request counts as about ${this.tokens} tokens, and the rate limit is ${tokens.limit}. Send less, or lower maxOutputTokens. ${error.message}`;
      return new AttemptFailure("context_length", message, { billed: false });
    }

    const now = performance.now();
    worker.lines.noteRefusal(this.model);
    this.tell((line, ticket) => line.throttle.refused(now, ticket, error, Math.random()));
    const failure = AttemptFailure.from(error);
    // With another model to turn to, the call comes back soon and finds out which line is shorter.
    if (execution.retryLimits.fallbackFrom) return this.line ? failure.with({ retryAfterMs: undefined }) : failure;
    const isHopeless = this.line?.throttle.isStalled(now) || refusalsSoFar(execution.context) >= MAX_FREE_REFUSALS;
    return failure.with({ backInLine: !isHopeless });
  }

  private tell(news: (line: Line, ticket: Ticket) => void): void {
    if (!this.line || !this.ticket) return;
    news(this.line, this.ticket);
    this.line.advance();
  }
}
