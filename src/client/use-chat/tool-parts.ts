import type { PipelineEvent } from "../../protocol/events.js";
import { CHAT_STAGE } from "../../protocol/session/turn.js";
import type { Delivery } from "../delivery.js";
import { modelStageOf } from "../public-events.js";
import { outputOf, type ToolChunk, type UiChunk, type Viewer, valueIn } from "./protocol.js";

interface Call {
  toolCallId: string;
  toolName: string;
  input: unknown;
  /** Whether this user is the one to approve it. */
  asksViewer: boolean;
  approvalId?: string;
  isAnswered?: boolean;
  isDenied?: boolean;
  /** Whether the page has been told of it. */
  isSent?: boolean;
}

/** Follows a turn's tool calls, those of its sub-agents too, and tells a page of the ones that its user may see. */
export class ToolParts {
  /** The calls that the user may see, until they have their results. */
  private readonly open = new Map<string, Call>();

  constructor(private readonly viewer: Viewer) {}

  take(delivery: Delivery): ToolChunk[] {
    const { event, prefix } = delivery;
    if (event.kind === "stage:tool-call") return this.begin(delivery, event);
    if (event.kind === "stage:approval-requested" && modelStageOf(delivery)) {
      const call = this.open.get(idOf(prefix, event.stageId, Object(event.question).callId));
      if (call) call.approvalId = event.approvalId;
    } else if (event.kind === "stage:approval-answered" && event.outcome !== "invalid") {
      const call = this.open.values().find(({ approvalId }) => approvalId === event.approvalId);
      if (call) return announce(Object.assign(call, { isAnswered: true, isDenied: event.outcome === "denied" }));
    } else if (event.kind === "stage:tool-result") {
      const call = this.open.get(idOf(prefix, event.stageId, event.callId));
      if (call) return this.end(call, event);
    }
    return [];
  }

  /**
   * The chunks that ask the user, once every approval that is theirs to give has been opened. `useChat` sends answers
   * only when all other tools of the last step are done, so the questions get a step of their own if one is not.
   */
  questions(): UiChunk[] {
    const calls = [...this.open.values()];
    const waiting = calls.filter(({ asksViewer, isAnswered }) => asksViewer && !isAnswered);
    if (waiting.length === 0 || waiting.some(({ approvalId }) => approvalId === undefined)) return [];
    const newStep: UiChunk[] = calls.length > waiting.length ? [{ type: "finish-step" }, { type: "start-step" }] : [];
    const asks = waiting.flatMap((call): ToolChunk[] => [
      ...announce(call),
      { type: "tool-approval-request", toolCallId: call.toolCallId, approvalId: call.approvalId ?? "" },
    ]);
    return [...newStep, ...asks];
  }

  /** Ends the calls that the turn has left without a result. */
  abandon(): ToolChunk[] {
    const result = { result: "The turn ended before this call did.", isError: true };
    return [...this.open.values()].flatMap((call) => (call.isSent || call.approvalId ? this.end(call, result) : []));
  }

  private begin(delivery: Delivery, event: Extract<PipelineEvent, { kind: "stage:tool-call" }>): ToolChunk[] {
    const { viewer } = this;
    const { callId, tool: toolName, stageId } = event;
    const planned = modelStageOf(delivery)?.call.rounds[event.round - 1]?.calls.find(({ id }) => id === callId);
    const asksViewer = planned?.needsApproval === true && viewer.mayApprove(toolName);
    if (!asksViewer && !(stageId === CHAT_STAGE.model && viewer.isShown(toolName))) return [];
    const toolCallId = idOf(delivery.prefix, stageId, callId);
    const call: Call = { toolCallId, toolName, input: valueIn(event.arguments), asksViewer };
    this.open.set(toolCallId, call);
    return asksViewer ? [] : announce(call);
  }

  private end(call: Call, { result, isError }: { result: string; isError: boolean }): ToolChunk[] {
    this.open.delete(call.toolCallId);
    return [...announce(call), outputOf(call.toolCallId, result, { isError, approval: { approved: !call.isDenied } })];
  }
}

/** A sub-agent's model may give a call the same id as another has. */
function idOf(prefix: string, stageId: string, callId: string): string {
  return prefix ? `${stageId}/${callId}` : callId;
}

function announce(call: Call): ToolChunk[] {
  const { toolCallId, toolName, input, isSent } = call;
  call.isSent = true;
  return isSent ? [] : [{ type: "tool-input-available", toolCallId, toolName, input }];
}
