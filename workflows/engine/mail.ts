import { CancellationScope, defineSignal, log, setHandler } from "@temporalio/workflow";
import { jsonBytes } from "../../src/protocol/json.js";
import { KeptEvents, readEvent, type SentEvent } from "../../src/protocol/sent-events.js";
import { SIGNAL } from "../../src/protocol/wire.js";
import { signalIfOpen } from "./signal-if-open.js";
import type { TaskGate } from "./task-gate.js";

/** A child workflow that is open: a run, or a group of a large map's items. */
export interface Recipient {
  workflowId: string;
  /** What the child calls the stage or approval with this path, or nothing if the path does not lead to it. */
  rename(path: Pick<SentEvent, "name" | "item">): Pick<SentEvent, "name" | "item"> | undefined;
}

/** Keeps the outside events that a workflow is sent, and passes events and answers on to the children that they name. */
export class Mail {
  /** Events can come before the run has been planned, which is when it learns what it inherits. */
  private readonly beforePlan: SentEvent[] = [];
  private kept?: KeptEvents;
  private readonly recipients = new Set<Recipient>();
  private readonly listeners = new Set<(event: SentEvent) => void>();
  private sending = Promise.resolve();

  constructor(private readonly gate: TaskGate) {
    setHandler(defineSignal<[unknown, unknown, unknown]>(SIGNAL.event), (name, value, origin) => {
      const event = readEvent(name, value, origin);
      if (event) this.receive(event);
      else log.warn(`The signal "${SIGNAL.event}" takes two arguments: the name of an eventStage, and a value.`);
    });
  }

  open(inheritance: ConstructorParameters<typeof KeptEvents>[0]): void {
    this.kept = new KeptEvents(inheritance);
    for (const event of this.beforePlan.splice(0)) this.receive(event);
  }

  /** Calls `listener` with each event that has come, and each that comes until the returned function is called. */
  listen(listener: (event: SentEvent) => void): () => void {
    this.kept?.list.forEach(listener);
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Passes on what is meant for a child that has started. Call the returned function when it has ended. */
  serve(recipient: Recipient): () => void {
    this.recipients.add(recipient);
    const stop = this.listen((event) => {
      const { name, item } = recipient.rename(event) ?? {};
      if (name !== undefined)
        this.send(recipient, SIGNAL.event, [name, event.value, { inherited: event.inherited, item }]);
    });
    return () => {
      stop();
      this.recipients.delete(recipient);
    };
  }

  /** Says whether the answer's id leads to an open child. Unlike an event, an answer is never kept for a later one. */
  passAnswer(id: unknown, value: unknown): boolean {
    for (const recipient of typeof id === "string" ? this.recipients : []) {
      const renamed = recipient.rename({ name: `${id}` });
      if (!renamed) continue;
      this.send(recipient, SIGNAL.answer, [renamed.name, value]);
      return true;
    }
    return false;
  }

  private receive(event: SentEvent): void {
    if (!this.kept) this.beforePlan.push(event);
    else if (this.kept.add(event)) for (const listener of this.listeners) listener(event);
  }

  private send({ workflowId }: Recipient, signal: string, args: unknown[]): void {
    this.sending = this.sending.then(async () => {
      await this.gate.take(1_000 + jsonBytes(args));
      void CancellationScope.nonCancellable(() => signalIfOpen(workflowId, signal, ...args));
    });
  }
}
