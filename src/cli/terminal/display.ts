import { createLogUpdate } from "log-update";
import { applyEvent, type RunView } from "../../client/run-view.js";
import type { PipelineEvent } from "../../protocol/events.js";
import { eventLine } from "./event-line.js";
import { frame } from "./frame.js";
import { colorsFor } from "./wording.js";

export interface Display {
  event(runId: string, event: PipelineEvent): void;
  /** Prints a line that stays. The caller makes it plain. */
  note(line: string): void;
  close(): void;
}

const FRAME_INTERVAL_MS = 80;

export function isInteractive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

/** Shows a run as it goes: redrawn in place on a terminal, and one line an event anywhere else. */
export function openDisplay(stream: NodeJS.WriteStream): Display {
  return isInteractive(stream) ? liveDisplay(stream) : lineDisplay(stream);
}

function lineDisplay(stream: NodeJS.WriteStream): Display {
  const note = (line: string | undefined): void => void (line && stream.write(`${line}\n`));
  return { event: (runId, event) => note(eventLine(runId, event)), note, close() {} };
}

function liveDisplay(stream: NodeJS.WriteStream): Display {
  const view: RunView = new Map();
  let runId = "";
  const update = createLogUpdate(stream, { showCursor: true });
  const colors = colorsFor(stream);
  const draw = (): void => {
    if (view.size === 0) return;
    update(frame(runId, view, { columns: stream.columns || 80, rows: stream.rows || 24, now: Date.now(), colors }));
  };
  const timer = setInterval(draw, FRAME_INTERVAL_MS).unref();
  return {
    event(id, event) {
      runId = id;
      applyEvent(view, event);
    },
    note(line) {
      update.clear();
      stream.write(`${line}\n`);
    },
    close() {
      clearInterval(timer);
      draw();
      update.done();
      view.clear();
    },
  };
}
