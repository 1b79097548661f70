import type { Plan } from "../protocol/plan.js";
import { stageOfPath } from "../protocol/reuse.js";
import { StageError } from "../protocol/stage-error.js";
import type { Citation } from "../protocol/transcript.js";
import type { TokenUsage } from "../protocol/usage.js";
import { publicChunk } from "./public-events.js";
import type { Run } from "./run.js";

/** The output of a pipeline that `client.stream` can stream, such as a chat pipeline. */
export interface Streamable {
  content: string;
  modelUsed: string;
  usage: TokenUsage;
  citations?: Citation[];
}

export interface Delta {
  /** The next piece of the content. */
  text: string;
  modelUsed: string;
  /** Only on the last delta. */
  usage?: TokenUsage;
  /** Only on the last delta, if the answer has any. */
  citations?: Citation[];
}

export interface StreamOptions {
  /** Called when a new attempt replaces the text so far, which should be discarded. Without it the stream throws. */
  onRestart?: () => void;
  /** Stops the stream, and leaves the run going. */
  signal?: AbortSignal;
}

/** Where the output is a record, the text of its other fields is no part of the content. */
function givesContent(plan: Plan | undefined, path: string): boolean {
  return !plan || "one" in plan.output || plan.output.record.content?.stage === stageOfPath(path);
}

/** A run's answer as deltas that together are its content. Text that a `check` may reject comes with the last one. */
export async function* streamText(run: Run<Streamable>, { onRestart, signal }: StreamOptions): AsyncGenerator<Delta> {
  let shown = "";
  let source: string | undefined;
  /** What sets the next text apart from that which the model wrote before it called tools. */
  let gap = "";
  const restart = (): void => {
    if (!onRestart) {
      const message = `A new attempt replaced text that run "${run.id}" had already streamed. Pass onRestart to handle that.`;
      throw new StageError(message, { code: "stream_restarted" });
    }
    onRestart();
    shown = "";
    gap = "";
  };

  let plan: Plan | undefined;
  for await (const delivery of run.events({ signal }).deliveries()) {
    const { event, state, model = "" } = delivery;
    if (event.kind === "pipeline:start") plan = state.plan;
    if (event.kind === "stage:tool-call" && shown && source?.endsWith(` ${event.stageId}`)) [shown, gap] = ["", "\n\n"];
    if (event.kind !== "stage:llm-text-delta" || !publicChunk(delivery) || !givesContent(plan, event.stageId)) continue;
    const next = `${event.attempt} ${event.stageId}`;
    if (shown && source !== next) restart();
    source = next;
    shown += event.delta;
    yield { text: gap + event.delta, modelUsed: model };
    gap = "";
  }

  const { content, modelUsed, usage, citations } = (await run.result({ signal })).output;
  if (!content.startsWith(shown)) restart();
  yield { text: gap + content.slice(shown.length), modelUsed, usage, ...(citations && { citations }) };
}
