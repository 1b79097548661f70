import {
  ApplicationFailure,
  condition,
  defineSignal,
  defineUpdate,
  log,
  setHandler,
  upsertMemo,
} from "@temporalio/workflow";
import type { Fact } from "../../src/protocol/facts.js";
import type { ApprovalPlan } from "../../src/protocol/plan.js";
import type { ToolCall } from "../../src/protocol/transcript.js";
import { MEMO, SIGNAL } from "../../src/protocol/wire.js";
import { StepFailure } from "./failures.js";
import type { Run } from "./run.js";
import { runStep } from "./step.js";

type Answer = [approvalId: string, value: unknown];

interface Offer {
  value: unknown;
  /** Tells the sender why the answer was refused, or with nothing that it was taken. */
  reply(refusal?: ApplicationFailure): void;
}

/** Says what is wrong with an answer, having recorded the verdict. */
type Judge = (value: unknown) => Promise<string | undefined>;

/** The run's open questions. An answer comes as a signal, or as an update when the sender wants the verdict. */
export class Approvals {
  private readonly open = new Map<string, Offer[]>();

  constructor(private readonly run: Run) {
    setHandler(defineSignal<Answer>(SIGNAL.answer), (id, value) => {
      const offers = this.open.get(id);
      if (offers) offers.push({ value, reply: () => undefined });
      else log.warn(this.notWaiting(id).message);
    });
    setHandler(
      defineUpdate<void, Answer>(SIGNAL.answer),
      (id, value) =>
        new Promise((resolve, reject) => {
          const offers = this.open.get(id);
          if (offers) offers.push({ value, reply: (refusal) => (refusal ? reject(refusal) : resolve()) });
          else reject(this.notWaiting(id));
        }),
    );
  }

  async runStage(plan: ApprovalPlan): Promise<void> {
    const { id, timing, timeoutMs } = plan;
    const input = this.run.inputOf(plan);
    await runStep(this.run, { id, name: id, summary: "question", timing, input, local: true });
    if (!this.run.state.waiting.has(id)) return;

    let answers = 0;
    const answered = await this.wait(id, id, timeoutMs, async (value) => {
      const step = { id: `${id}/answer-${++answers}`, name: id, timing, input, local: true, answer: { value } };
      const { facts } = await runStep(this.run, step);
      return facts.find((fact) => fact.type === "judged")?.message;
    });
    if (!answered) throw new StepFailure({ code: "approval_timeout", message: `nobody answered in ${timeoutMs} ms.` });
  }

  /** Gives what the model is told if the call may not run. */
  async askAboutTool(step: string, call: ToolCall, timeoutMs: number | undefined): Promise<string | undefined> {
    const approvalId = step.replace("/", "#");
    const question = { tool: call.name, callId: call.id, arguments: JSON.parse(call.arguments) };
    await this.run.record(step, [{ type: "asked", approvalId, question }]);

    let denial: string | undefined = "Nobody approved this call in time, so it was not run.";
    await this.wait(step, approvalId, timeoutMs, async (value) => {
      const { approved, reason } = typeof value === "boolean" ? { approved: value, reason: undefined } : Object(value);
      const valid = typeof approved === "boolean" && (reason === undefined || typeof reason === "string");
      const message = valid ? undefined : `expected true, false or { "approved": boolean, "reason"?: string }.`;
      if (valid)
        denial = approved ? undefined : `A person denied this call.${reason ? ` Their reason: ${reason}` : ""}`;
      await this.run.record(step, [{ type: "judged", approvalId, outcome: valid ? "accepted" : "invalid", message }]);
      return message;
    });
    return denial;
  }

  /** Judges answers in the order they came, until one is accepted. False when time ran out first. */
  private async wait(step: string, approvalId: string, timeoutMs: number | undefined, judge: Judge): Promise<boolean> {
    const offers: Offer[] = [];
    const deadline = Date.now() + (timeoutMs ?? 0);
    const offered = () => offers.length > 0;
    this.open.set(approvalId, offers);
    upsertMemo({ [MEMO.waiting]: [...this.open.keys()] });
    try {
      for (;;) {
        if (timeoutMs === undefined) await condition(offered);
        else await condition(offered, Math.max(1, deadline - Date.now()), { summary: `answer to ${approvalId}` });
        const [offer] = offers;
        if (!offer) break;
        const problem = await judge(offer.value);
        offers.shift();
        if (problem === undefined) {
          offer.reply();
          return true;
        }
        offer.reply(ApplicationFailure.nonRetryable(`Invalid answer to "${approvalId}": ${problem}`, "invalid_answer"));
      }
    } finally {
      this.open.delete(approvalId);
      upsertMemo({ [MEMO.waiting]: [...this.open.keys()] });
      for (const offer of offers) offer.reply(this.notWaiting(approvalId));
    }
    const timeout: Fact = { type: "judged", approvalId, outcome: "timeout" };
    await this.run.record(step, [timeout]);
    return false;
  }

  private notWaiting(id: string): ApplicationFailure {
    const open = [...this.open.keys()].map((key) => `"${key}"`).join(", ");
    const message = `"${id}" is not waiting for an answer. ${open ? `Waiting: ${open}.` : "Nothing in this run is."}`;
    return ApplicationFailure.nonRetryable(message, "not_waiting");
  }
}
