import { StageError } from "../protocol/stage-error.js";
import type { TokenUsage } from "../protocol/usage.js";
import type { Run } from "./run.js";

/** The output of a pipeline that `client.stream` can stream, such as a chat pipeline. */
export interface Streamable {
  content: string;
  modelUsed: string;
  usage: TokenUsage;
}

export interface Delta {
  /** The next piece of the content. */
  text: string;
  modelUsed: string;
  /** Only on the last delta. */
  usage?: TokenUsage;
}

export interface StreamOptions {
  /** Called when a new attempt replaces the text so far, which should be discarded. Without it the stream throws. */
  onRestart?: () => void;
  /** Stops the stream, and leaves the run going. */
  signal?: AbortSignal;
}

/** A run's answer as deltas that together are its content. */
export async function* streamText(run: Run<Streamable>, { onRestart, signal }: StreamOptions): AsyncGenerator<Delta> {
  let shown = "";
  let source: string | undefined;
  const restart = (): void => {
    if (!onRestart) {
      const message = `A new attempt replaced text that run "${run.id}" had already streamed. Pass onRestart to handle that.`;
      throw new StageError(message, { code: "stream_restarted" });
    }
    onRestart();
    shown = "";
  };

  for await (const { event, model = "" } of run.events({ signal }).deliveries()) {
    if (event.kind !== "stage:llm-text-delta") continue;
    const next = `${event.attempt} ${event.stageId}`;
    if (shown && source !== next) restart();
    source = next;
    shown += event.delta;
    yield { text: event.delta, modelUsed: model };
  }

  const { content, modelUsed, usage } = (await run.result({ signal })).output;
  if (!content.startsWith(shown)) restart();
  yield { text: content.slice(shown.length), modelUsed, usage };
}
