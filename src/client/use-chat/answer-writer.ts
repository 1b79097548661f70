import { CHAT_STAGE } from "../../protocol/session/turn.js";
import type { RunState } from "../../protocol/state/run-state.js";
import { culprit } from "../../protocol/state/schedule.js";
import type { Delivery } from "../delivery.js";
import { sourceOf, type UiChunk, type Viewer } from "./protocol.js";
import { ToolParts } from "./tool-parts.js";

/** How an answer ends that did not complete. An error's message can quote prompts and hosts, so only its code is told. */
export function unfinishedChunks(code: string): UiChunk[] {
  const status = code === "cancelled" ? "stopped" : "failed";
  return [
    { type: "message-metadata", messageMetadata: { status } },
    status === "stopped" ? { type: "abort" } : { type: "error", errorText: `The answer failed (${code}).` },
  ];
}

/** Turns the events of a turn's run into the chunks of one message. Each round of the model is a step. */
export class AnswerWriter {
  private readonly tools: ToolParts;
  /** The step of the round at hand, once it has begun. */
  private step?: { text: string; isEmpty: boolean; hasCalledTools?: boolean };
  private openPart?: { type: "text" | "reasoning"; id: string };
  private parts = 0;
  /** Each source that the page has, with the step that cited it. */
  private readonly sources = new Map<string, unknown>();

  constructor(private readonly viewer: Viewer) {
    this.tools = new ToolParts(viewer);
  }

  take(delivery: Delivery): UiChunk[] {
    const { event, state } = delivery;
    if (event.kind === "pipeline:end") return this.end(state);
    const ofModel = "stageId" in event && event.stageId === CHAT_STAGE.model ? this.takeOwn(delivery) : [];
    return [...ofModel, ...this.tools.take(delivery)];
  }

  /** The chunks that end the stream with a question, if the turn now waits for this user. */
  pause(): UiChunk[] {
    const questions = this.tools.questions();
    if (questions.length === 0) return [];
    return [...questions, { type: "finish-step" }, { type: "finish", finishReason: "tool-calls" }];
  }

  private takeOwn({ event, state }: Delivery): UiChunk[] {
    switch (event.kind) {
      case "stage:llm-text-delta":
        return this.write("text", event.delta);
      case "stage:llm-reasoning-delta":
        return this.viewer.reasoning ? this.write("reasoning", event.delta) : [];
      case "stage:llm-citation": {
        const source = sourceOf(event.citation);
        if (this.sources.has(source.sourceId)) return [];
        const chunks = [...this.enterStep(), source];
        this.sources.set(source.sourceId, this.step);
        return chunks;
      }
      case "stage:retry":
        return this.reset();
      case "stage:tool-call": {
        const round = state.stages.get(CHAT_STAGE.model)?.call.rounds[event.round - 1];
        if (round?.calls[0]?.id !== event.callId) return [];
        const chunks = [...this.complete(round.text), ...this.closePart()];
        if (this.step) this.step.hasCalledTools = true;
        return chunks;
      }
      default:
        return [];
    }
  }

  /** Makes sure that there is a step which can take more of the model's words. */
  private enterStep(): UiChunk[] {
    const { step } = this;
    if (step && !step.hasCalledTools) {
      step.isEmpty = false;
      return [];
    }
    this.step = { text: "", isEmpty: false };
    return step ? [{ type: "finish-step" }, { type: "start-step" }] : [{ type: "start-step" }];
  }

  private write(type: "text" | "reasoning", delta: string): UiChunk[] {
    const chunks = this.enterStep();
    if (this.openPart?.type !== type) {
      chunks.push(...this.closePart());
      this.openPart = { type, id: `${++this.parts}` };
      chunks.push({ type: `${type}-start`, id: this.openPart.id });
    }
    if (this.step && type === "text") this.step.text += delta;
    return [...chunks, { type: `${type}-delta`, id: this.openPart.id, delta }];
  }

  private closePart(): UiChunk[] {
    const part = this.openPart;
    this.openPart = undefined;
    return part ? [{ type: `${part.type}-end`, id: part.id }] : [];
  }

  /** Writes what has not been streamed of a round's text, as when a stage answers or a model cannot stream. */
  private complete(text: string): UiChunk[] {
    const chunks = this.enterStep();
    if (!text.startsWith(this.step?.text ?? "")) chunks.push(...this.reset());
    const rest = text.slice(this.step?.text.length);
    return rest ? [...chunks, ...this.write("text", rest)] : chunks;
  }

  /** Takes back what the round at hand has written. The rounds before it stand. */
  private reset(): UiChunk[] {
    const { step, sources } = this;
    if (!step || step.isEmpty || step.hasCalledTools) return [];
    for (const [id, citedIn] of sources) if (citedIn === step) sources.delete(id);
    Object.assign(step, { text: "", isEmpty: true });
    this.openPart = undefined;
    return [{ type: "reset-step" }];
  }

  private end(state: RunState): UiChunk[] {
    if (state.closed === "completed") {
      const { content = "" } = Object(state.stages.get(CHAT_STAGE.response)?.ended?.value);
      const rest = [...this.tools.abandon(), ...this.complete(content), ...this.closePart()];
      return [...rest, { type: "finish-step" }, { type: "finish", finishReason: "stop" }];
    }
    const code = (state.error ?? culprit(state)?.ended?.error)?.code ?? "error";
    return [...this.closePart(), ...this.tools.abandon(), ...unfinishedChunks(state.cancelling ? "cancelled" : code)];
  }
}
