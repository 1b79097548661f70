import {
  ApplicationFailure,
  condition,
  defineSignal,
  defineUpdate,
  log,
  patched,
  setHandler,
  upsertMemo,
} from "@temporalio/workflow";
import { approvalsOf } from "../../src/protocol/state/approvals.js";
import { isFormat1 } from "../../src/protocol/state/run-state.js";
import { stageOfStep } from "../../src/protocol/steps.js";
import { shorten } from "../../src/protocol/text.js";
import { MEMO, SIGNAL } from "../../src/protocol/wire.js";
import { StepFailure } from "./failures.js";
import { HALT_FAILURE } from "./halt.js";
import type { WorkflowRun } from "./run.js";

type AnswerArgs = [approvalId: string, value: unknown];

/** An answer that has not been judged yet. */
interface Offer {
  value: unknown;
  /** Tells the sender why the answer was refused, or with nothing that it was taken. */
  reply(refusal?: ApplicationFailure): void;
}

export interface Question {
  /** The step under which a timeout is recorded. */
  step: string;
  approvalId: string;
  timeoutMs: number | undefined;
  /** The wait is for the outside events with this name, those that came before it too. */
  event?: string;
  /** Says what is wrong with an answer, having recorded the verdict. */
  judge(value: unknown): Promise<string | undefined>;
}

/**
 * Gives each wait of the run its answers or its outside events. An answer comes as a signal, or as an update if its
 * sender wants the verdict.
 */
export class Inbox {
  private readonly offers = new Map<string, Offer[]>();

  constructor(private readonly run: WorkflowRun) {
    setHandler(defineSignal<AnswerArgs>(SIGNAL.answer), (name, value) => {
      const offers = this.offersFor(name);
      if (offers) offers.push({ value, reply: () => undefined });
      else if (!run.mail.passAnswer(name, value)) log.warn(this.notWaiting(name).message);
    });
    setHandler(
      defineUpdate<void, AnswerArgs>(SIGNAL.answer),
      (name, value) =>
        new Promise((resolve, reject) => {
          const offers = this.offersFor(name);
          if (offers) offers.push({ value, reply: (refusal) => (refusal ? reject(refusal) : resolve()) });
          else reject(this.notWaiting(name));
        }),
    );
  }

  /** False only while replaying an answer that release 0.1 judged by its own, looser rules. */
  followsCurrentRules(): boolean {
    return !isFormat1(this.run.state) || patched("answers-2");
  }

  /** Judges answers in the order they came, until one is taken. False when time ran out first. */
  async wait({ step, approvalId, timeoutMs, event, judge }: Question): Promise<boolean> {
    const offers: Offer[] = [];
    const { clock, mail } = this.run;
    const deadline = clock.now() + (timeoutMs ?? 0);
    const stopListening = mail.listen(({ name, value }) => {
      if (name === event) offers.push({ value, reply: () => undefined });
    });
    const isDropped = (): boolean => this.run.state.stages.get(stageOfStep(step))?.ended !== undefined;
    const woken = (): boolean => offers.length > 0 || this.run.halted || isDropped();
    this.offers.set(approvalId, offers);
    upsertMemo({ [MEMO.waiting]: [...this.offers.keys()] });
    try {
      for (;;) {
        const summary = event ? `event ${event}` : `answer to ${approvalId}`;
        const inTime = await (timeoutMs === undefined ? condition(woken) : clock.wait(woken, deadline, summary));
        if (this.run.halted || isDropped()) throw new StepFailure(HALT_FAILURE);
        const [offer] = offers;
        if (!offer && inTime) continue;
        if (!offer) break;
        const problem = await judge(offer.value);
        offers.shift();
        if (problem === undefined) {
          offer.reply();
          return true;
        }
        offer.reply(refusal("invalid_answer", `Invalid answer to "${approvalId}": ${problem}`));
      }
    } finally {
      stopListening();
      this.offers.delete(approvalId);
      upsertMemo({ [MEMO.waiting]: [...this.offers.keys()] });
      for (const offer of offers) offer.reply(this.notWaiting(approvalId));
    }
    await this.run.record(step, [{ type: "judged", approvalId, outcome: "timeout" }]);
    return false;
  }

  /**
   * `name` is an approval's id, or a stage's. A stage's name means its first question and no other, so that an answer
   * that is sent twice, or late, is never taken for a yes to something else.
   */
  private offersFor(name: string): Offer[] | undefined {
    const { stages, waiting } = this.run.state;
    if (waiting.get(name)?.event) return undefined;
    if (this.offers.has(name)) return this.offers.get(name);
    const first = stages.get(name)?.firstApprovalId;
    const isAlone = first && this.offers.has(first) && approvalsOf(waiting, name).length === 1;
    return isAlone && this.followsCurrentRules() ? this.offers.get(first) : undefined;
  }

  private notWaiting(name: unknown): ApplicationFailure {
    if (typeof name === "string" && this.run.state.waiting.get(name)?.event) {
      return refusal("not_waiting", `"${name}" waits for an event, not an answer. Use run.send or restage send.`);
    }
    const prefix = this.run.address.labels.map((label) => `${label}/`).join("");
    const list = (ids: string[]): string => ids.map((id) => `"${prefix}${id}"`).join(", ");
    const open = [...this.offers.keys()];
    const own = approvalsOf(this.run.state.waiting, `${JSON.stringify(name)}`.slice(1, -1))
      .map(({ approvalId }) => approvalId)
      .filter((id) => this.offers.has(id));
    const message =
      own.length > 0
        ? `Stage ${JSON.stringify(name)} has asked more than one question under this run id, so its name does not say which one is meant. Read what it asks now, and answer by id: ${list(own)}.`
        : `${JSON.stringify(name)} is not waiting for an answer. ${open.length > 0 ? `Waiting: ${list(open)}.` : "Nothing in this run is."}`;
    return refusal("not_waiting", message);
  }
}

function refusal(code: string, message: string): ApplicationFailure {
  return ApplicationFailure.nonRetryable(shorten(message, 5_000), code);
}
