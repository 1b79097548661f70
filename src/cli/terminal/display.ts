import { createLogUpdate } from "log-update";
import type { ItemWait } from "../../client/large-map-waits.js";
import { addItemWaits, applyEvent, type RunView } from "../../client/run-view.js";
import type { PipelineEvent } from "../../protocol/events.js";
import type { StagePlan } from "../../protocol/plan.js";
import { eventLine, waitLine } from "./event-line.js";
import { frame } from "./frame.js";
import { shellWord } from "./plain-text.js";
import { colorsFor } from "./wording.js";

export interface Display {
  /** `plan` is that of the event's stage. */
  event(runId: string, event: PipelineEvent, plan?: StagePlan): void;
  /** Takes all that now waits in the items of the run's large maps. */
  itemWaits(runId: string, waits: ItemWait[]): void;
  /** Prints a line that stays. The caller makes it plain. */
  note(line: string): void;
  close(): void;
}

const FRAME_INTERVAL_MS = 80;
const MAX_WAIT_LINES = 10;

export function isInteractive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

/** Shows a run as it goes: redrawn in place on a terminal, and one line an event anywhere else. */
export function openDisplay(stream: NodeJS.WriteStream): Display {
  return isInteractive(stream) ? liveDisplay(stream) : lineDisplay(stream);
}

export function lineDisplay(stream: NodeJS.WriteStream): Display {
  const note = (line: string | undefined): void => void (line && stream.write(`${line}\n`));
  let told = new Set<string>();
  return {
    event: (runId, event, plan) => note(eventLine(runId, event, plan)),
    itemWaits(runId, waits) {
      const fresh = waits.filter(({ wait }) => !told.has(wait.approvalId));
      told = new Set(waits.map(({ wait }) => wait.approvalId));
      for (const { wait } of fresh.slice(0, MAX_WAIT_LINES)) note(waitLine(runId, wait));
      const more = fresh.length - MAX_WAIT_LINES;
      if (more > 0) note(`${more} more waiting. See them all with: restage show ${shellWord(runId)}`);
    },
    note,
    close() {},
  };
}

function liveDisplay(stream: NodeJS.WriteStream): Display {
  const view: RunView = new Map();
  let runId = "";
  let itemWaits: ItemWait[] = [];
  const update = createLogUpdate(stream, { showCursor: true });
  const colors = colorsFor(stream);
  const draw = (): void => {
    if (view.size === 0) return;
    const waiting: RunView = new Map();
    addItemWaits(waiting, itemWaits);
    // An item that has events by now is being undone, and so waits no longer.
    const shown = new Map([...view, ...[...waiting].filter(([id]) => !view.has(id))]);
    update(frame(runId, shown, { columns: stream.columns || 80, rows: stream.rows || 24, now: Date.now(), colors }));
  };
  const timer = setInterval(draw, FRAME_INTERVAL_MS).unref();
  return {
    event(id, event, plan) {
      runId = id;
      applyEvent(view, event, plan);
      if (event.kind === "stage:end")
        itemWaits = itemWaits.filter(({ wait }) => !wait.stageId.startsWith(`${event.stageId}[`));
    },
    itemWaits(_, waits) {
      itemWaits = waits;
    },
    note(line) {
      update.clear();
      stream.write(`${line}\n`);
    },
    close() {
      clearInterval(timer);
      itemWaits = [];
      draw();
      update.done();
      view.clear();
    },
  };
}
