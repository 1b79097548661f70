import { parseJson } from "../../src/models/answer.js";
import type { McpTools } from "../../src/pipeline/mcp-tools.js";
import type { Fact, PlannedToolCall } from "../../src/protocol/facts.js";
import { TIMEOUT_SLACK_MS } from "../../src/protocol/limits.js";
import { UNSHOWN_REASON } from "../../src/protocol/result.js";
import { messageOf } from "../../src/protocol/text.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import type { TakeSignal } from "../execution/own-code.js";
import { isAnswer, wasNotDelivered } from "../mcp/errors.js";
import { readResult } from "../mcp/read-result.js";
import { keyOfCall } from "../model-call/tool-keys.js";
import type { StepContext } from "../worker-state.js";

const INVALID_PARAMS = -32_602;

/** One attempt at a call of an MCP server's tool. */
export class McpCall {
  private isSent = false;

  constructor(
    private readonly execution: Execution,
    private readonly server: McpTools,
    private readonly call: PlannedToolCall,
    /** As its server names it. */
    private readonly tool: string,
  ) {}

  async run({ worker }: StepContext, takeSignal: TakeSignal): Promise<Fact[]> {
    const { execution, server, call, tool } = this;
    const { tags, args, policy } = execution;
    const given = Object(parseJson(call.arguments));
    // A deploy may have put the tool behind an approval since the call was planned.
    if (!call.needsApproval && this.needsApproval(given)) {
      throw new AttemptFailure("error", `"${call.name}" now needs a person's approval. Call it again.`);
    }
    using held = await worker.mcp.hold(server, tags, execution.signal).catch((error: unknown) => {
      throw this.failure(error);
    });
    const _meta = { "restage/idempotencyKey": keyOfCall(call, args.origin, args.step) };
    const options = {
      signal: takeSignal(),
      timeout: Math.min(policy.timing.startToClose + TIMEOUT_SLACK_MS, 2 ** 31 - 1),
    };
    try {
      this.isSent = true;
      const result = await held.client.callTool({ name: tool, arguments: given, _meta }, options);
      return [{ type: "tool-result", callId: call.id, tool: call.name, ...readResult(result) }];
    } catch (error) {
      // A cancel says nothing against the connection, whose server may hold state.
      if (execution.stopped ? execution.stopped === "timeout" : !isAnswer(error)) held.discard();
      throw this.failure(error);
    }
  }

  /** A worker that shuts down hands its steps to another as if they had not begun, which this one may have. */
  stoppedBy(error: unknown): unknown {
    if (this.execution.stopped !== "shutdown" || !this.isSent) return error;
    return new AttemptFailure("interrupted", "its worker shut down while it ran.", { retryable: true });
  }

  private needsApproval(given: Record<string, unknown>): boolean {
    try {
      return this.server.needsApproval(this.tool, given, { tags: this.execution.tags });
    } catch (error) {
      this.log(error);
      throw new AttemptFailure("error", UNSHOWN_REASON, { retryable: true });
    }
  }

  private failure(error: unknown): AttemptFailure {
    this.log(error);
    if (!this.isSent || wasNotDelivered(error)) {
      return new AttemptFailure("mcp_unavailable", "its server could not be reached.", { retryable: true });
    }
    if (!isAnswer(error)) return new AttemptFailure("interrupted", "its server gave no answer.", { retryable: true });
    return new AttemptFailure("mcp_error", Object(error).code === INVALID_PARAMS ? messageOf(error) : UNSHOWN_REASON);
  }

  /** An error may quote an address or a token, so its text goes to the worker's log and not to history. */
  private log(error: unknown): void {
    const { stopped, context } = this.execution;
    if (!stopped) context.log.warn(`Tool "${this.call.name}" failed: ${messageOf(error)}`);
  }
}
