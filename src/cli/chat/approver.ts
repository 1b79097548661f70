import type { Delivery } from "../../client/delivery.js";
import { modelStageOf } from "../../client/public-events.js";
import type { Run } from "../../client/run.js";
import { parseJson } from "../../models/answer.js";
import { type OpenApproval, type OpenApprovals, trackApprovals } from "../../protocol/state/approvals.js";
import { messageOf } from "../../protocol/text.js";
import { plainJson } from "../terminal/plain-text.js";
import { waitInWords } from "../terminal/wording.js";
import type { Keyboard } from "./keyboard.js";
import type { Transcript } from "./transcript.js";

/** Puts a turn's approvals to the user one at a time, those of its sub-agents too. */
export class Approver {
  private readonly open: OpenApprovals = new Map();
  /** The approvals of tool calls. Any other is a stage's own question, whose answer is JSON. */
  private readonly ofTools = new Set<string>();
  private readonly asked = new Set<string>();
  private current?: { approvalId: string; closed: AbortController };
  private isClosed = false;

  /** `onSilence` is called when the input has ended, and a question is left open. */
  constructor(
    private readonly run: Run,
    private readonly keyboard: Keyboard,
    private readonly transcript: Transcript,
    private readonly onSilence: () => void,
  ) {}

  take(delivery: Delivery): void {
    const { event } = delivery;
    trackApprovals(this.open, event);
    if (event.kind === "stage:approval-requested" && modelStageOf(delivery)) this.ofTools.add(event.approvalId);
    if (event.kind === "pipeline:end") this.close();
    // Someone else has answered, or time is up.
    if (this.current && !this.open.has(this.current.approvalId)) this.current.closed.abort();
  }

  /** Asks the next question, unless one is being asked. */
  askNext(): void {
    const approval = this.open.values().find(({ approvalId }) => !this.asked.has(approvalId));
    if (this.current || this.isClosed || !approval) return;
    const { approvalId } = approval;
    this.asked.add(approvalId);
    this.current = { approvalId, closed: new AbortController() };
    void this.ask(approval, this.current.closed.signal).then(() => {
      this.current = undefined;
      this.askNext();
    });
  }

  close(): void {
    this.isClosed = true;
    this.current?.closed.abort();
  }

  private async ask(approval: OpenApproval, closed: AbortSignal): Promise<void> {
    const { run, keyboard, transcript } = this;
    const { approvalId, stageId, question } = approval;
    const { what, how, command } = waitInWords(run.id, approval);
    if (approval.event) return transcript.alert(`${stageId} ${what}. ${how}: ${command}`);

    const isTool = this.ofTools.has(approvalId);
    const call = Object(question);
    // Whoever approves a call sees all of its arguments.
    transcript.alert(isTool ? `Approve ${call.tool} ${plainJson(call.arguments)}?` : `${stageId} ${what}`);
    while (!closed.aborted) {
      const line = await keyboard.reply(isTool ? "y, n, or why not: " : "Answer, as JSON: ", closed);
      if (line === undefined) return closed.aborted ? undefined : this.onSilence();
      try {
        return await run.answer(approvalId, isTool ? verdictIn(line.trim()) : jsonIn(line));
      } catch (error) {
        if (!keyboard.left.aborted) transcript.alert(messageOf(error));
      }
    }
  }
}

function verdictIn(line: string): { approved: boolean; reason?: string } {
  if (/^y(es)?$/i.test(line)) return { approved: true };
  return /^(no?)?$/i.test(line) ? { approved: false } : { approved: false, reason: line };
}

function jsonIn(line: string): unknown {
  const value = parseJson(line);
  if (value === undefined) throw new Error("That is not JSON. Text goes in double quotes.");
  return value;
}
