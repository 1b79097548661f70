// What a run knows of the work that can be undone. A child hands all of it to its parent as it closes.
import type { UndoOutcome } from "./events.js";
import type { StageIdentity } from "./identity.js";
import type { Timing } from "./plan.js";
import type { Failure } from "./result.js";

interface UndoneWork {
  /** Its `workOf`. */
  work: string;
  /** The stage, as the run that holds this names it: `charge`, or `each[3]/charge`. */
  path: string;
}

/** All that it takes to undo a stage, so that its own run need no longer exist. */
export interface OpenUndo extends UndoneWork {
  outcome?: undefined;
  pipeline: string;
  version: string;
  stage: string;
  identity: StageIdentity;
  timing: Timing;
  madeUp?: boolean;
  result: unknown;
  needs: Record<string, unknown>;
}

export interface SettledUndo extends UndoneWork {
  outcome: UndoOutcome;
  error?: Failure;
}

export type Undo = OpenUndo | SettledUndo;

/** Names one doing of a stage's work. Once that is undone, a rerun renews the stage's key, and so does other work. */
export function workOf(identity: StageIdentity): string {
  return JSON.stringify(identity);
}

/** Anyone can send a signal of any name, so one that does not hold undos is ignored. */
export function areUndos(payload: unknown): payload is Undo[] {
  return (
    Array.isArray(payload) && payload.every((undo) => typeof undo?.work === "string" && typeof undo.path === "string")
  );
}
