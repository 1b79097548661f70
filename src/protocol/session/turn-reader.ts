import type { PipelineEvent } from "../events.js";
import type { Entry } from "../facts.js";
import { jsonBytes } from "../json.js";
import { stagesOf } from "../plan.js";
import { applyEntry } from "../state/apply-entry.js";
import type { SavedResponse } from "../state/model-call.js";
import { newRunState, type StageState, summarise } from "../state/run-state.js";
import { culprit } from "../state/schedule.js";
import { callsOfRound, messagesOfRound, type RoundCall } from "../state/tool-rounds.js";
import { childLabel } from "../steps.js";
import { clip } from "../text.js";
import { CHAT_STAGE, type Cut, type SessionMessage, type TurnOutcome } from "./turn.js";

const NOT_RUN = "The turn ended before this call was run.";
const CUT_SHORT = "The turn ended while this call was running, so it may or may not have taken effect.";
const UNDONE = "The turn did not complete, so what this call did has been undone.";
const PARTLY_UNDONE = "The turn did not complete, and undoing this call failed. Some of its effects may stand.";
const TOO_LARGE = "The result was too large to keep in the conversation.";

/** Follows a chat pipeline's run, and says what it adds to its conversation, however it ends. */
export class TurnReader {
  readonly state = newRunState("");
  /** What the model has written since its last tool call, in the attempt that counts. */
  text = "";
  /** The response that this text comes from, while more of it may exist than history has. */
  response?: SavedResponse;
  /** By the id of each approval that was opened: whether it was given. */
  private readonly approvals = new Map<string, boolean | undefined>();

  private readonly undos: Extract<PipelineEvent, { kind: "stage:undo" }>[] = [];

  take(entry: Entry, at: number): void {
    for (const event of applyEntry(this.state, entry, at)) {
      if ("stageId" in event && event.stageId === CHAT_STAGE.model) this.note(event);
      if (event.kind === "stage:undo") this.undos.push(event);
    }
    const phase = this.model?.call.phase;
    if (phase?.name === "saved") this.response = phase;
  }

  get status(): TurnOutcome["status"] {
    const { closed, cancelling } = this.state;
    return closed === "completed" ? "completed" : cancelling ? "stopped" : "failed";
  }

  /** `room` is how many bytes it may take. */
  outcome(room: number): TurnOutcome {
    const { state, status } = this;
    const output: { content?: string } = Object(state.stages.get(CHAT_STAGE.response)?.ended?.value);
    // What a failed attempt wrote is no answer.
    const content = output.content ?? (status === "stopped" ? this.text : "");
    const error = state.error ?? culprit(state)?.ended?.error ?? { code: "error", message: "its run did not end." };
    const outcome: TurnOutcome = {
      status,
      messages: [...this.toolRounds(), ...(content ? [{ role: "assistant" as const, content }] : [])],
      usage: summarise(state).usage,
      reasoning: status === "failed" ? undefined : this.model?.report.reasoning,
      citations: status === "failed" ? undefined : this.model?.report.citations,
      error: status === "failed" ? { code: error.code, message: clip(error.message, 1_000) } : undefined,
      cut: this.cut(),
      withheld: this.isWithheld(),
    };
    return fitted(outcome, room);
  }

  private get model(): StageState | undefined {
    return this.state.stages.get(CHAT_STAGE.model);
  }

  private note(event: PipelineEvent): void {
    if (event.kind === "stage:llm-text-delta") this.text += event.delta;
    else if (event.kind === "stage:retry" || event.kind === "stage:tool-call" || event.kind === "stage:llm-call") {
      this.text = "output" in event && typeof event.output === "string" ? event.output : "";
      this.response = undefined;
    } else if (event.kind === "stage:approval-requested") {
      this.approvals.set(event.approvalId, undefined);
    } else if (event.kind === "stage:approval-answered" && ["accepted", "denied"].includes(event.outcome)) {
      this.approvals.set(event.approvalId, event.outcome === "accepted");
    }
  }

  private toolRounds(): SessionMessage[] {
    const { state, model } = this;
    if (!model) return [];
    return model.call.rounds.flatMap((_, index) => {
      // A tool round has only the assistant's message and tools' results, whose content is text.
      const [asking, ...results] = messagesOfRound(state, model, index + 1) as SessionMessage[];
      const all = callsOfRound(state, model, index + 1).map((each) => {
        const id = each.call.asking?.approvalId ?? "";
        const given = (each.state?.toolResult && results.shift()) || missingResult(each, this.approvals.get(id));
        const result = this.afterUndos(given, each);
        return this.approvals.has(id) ? { ...result, approval: { id, approved: this.approvals.get(id) } } : result;
      });
      return asking ? [asking, ...all] : [];
    });
  }

  /** A run that does not complete takes back what its sub-agents did, and their results must not say otherwise. */
  private afterUndos(result: SessionMessage, { step, call }: RoundCall): SessionMessage {
    const undos = this.undos.filter(({ stageId }) => stageId.startsWith(`${childLabel(step, call.name)}/`));
    if (undos.length === 0) return result;
    const content = undos.every(({ outcome }) => outcome === "undone") ? UNDONE : PARTLY_UNDONE;
    return { ...result, content, isError: true };
  }

  /** The model's stage needs the patch of every stage before it. */
  private isWithheld(): boolean | undefined {
    const before = Object.values(this.model?.plan.needs ?? {}).flatMap(stagesOf);
    const endings = before.map((id) => this.state.stages.get(id)?.ended);
    const answering = endings.map((ended) => Object(ended?.value)).find((patch) => patch.answer !== undefined);
    if (answering) return !answering.remember;
    return this.model && endings.every((ended) => ended?.status === "completed") ? false : undefined;
  }

  /** A chat stage's result is a patch, in which a new summary is one of the added messages. */
  private cut(): Cut | undefined {
    const pieces = [...this.state.stages.values()].flatMap(({ ended }) => Object(ended?.value).messages ?? []);
    return pieces.findLast((piece) => piece?.item?.summary && piece.item.turn !== undefined)?.item;
  }
}

function missingResult({ call, state }: RoundCall, isApproved: boolean | undefined): SessionMessage {
  // A sub-agent is a child run, and has no activity that would show that it began.
  const mayHaveRun = state?.scheduled || (call.child && (isApproved || !call.needsApproval));
  const content = mayHaveRun ? CUT_SHORT : NOT_RUN;
  return { role: "tool", toolCallId: call.id, name: call.name, content, isError: true };
}

/** Leaves out the largest results of tools until the outcome fits. The run's own history still has them. */
function fitted(outcome: TurnOutcome, room: number): TurnOutcome {
  let excess = jsonBytes(outcome) - room;
  if (excess <= 0) return outcome;
  const results = outcome.messages.filter(({ role }) => role === "tool");
  for (const result of results.sort((a, b) => jsonBytes(b) - jsonBytes(a))) {
    if (excess <= 0) break;
    excess -= jsonBytes(result);
    Object.assign(result, { content: TOO_LARGE, attachments: undefined });
    excess += jsonBytes(result);
  }
  return outcome;
}
