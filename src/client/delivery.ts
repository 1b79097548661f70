import type { PipelineEvent } from "../protocol/events.js";
import type { RunState } from "../protocol/state/run-state.js";

/** An event, with what its reader knew as it made it. */
export interface Delivery {
  event: PipelineEvent;
  /** Of the history that it came from. */
  prefix: string;
  /** The model that the stage is asking. */
  model?: string;
  /** The state of that history. It is the reader's own object, which may already be ahead of the event. */
  state: RunState;
  /** The runs whose output the event's stage gives: the paths of child runs, and `WHOLE_RUN`. */
  outputOf: readonly string[];
  /** Set on reasoning and citations that are given whole with an answer that is accepted or reused. Only browsers get them. */
  released?: boolean;
}
