import { TemporalProvider } from "@temporalio/ai-sdk/workflow";
import { condition, setHandler } from "@temporalio/workflow";
import { WorkflowStream } from "@temporalio/workflow-streams/workflow";
import { generateText, streamText } from "ai";
import { ACTIVITY, STREAMING_ACTIVITY } from "../../contenders/temporal-settings.mjs";

const modelWith = (languageModel) => new TemporalProvider({ languageModel }).languageModel("gpt-5.4-mini");

export async function answer(prompt, { batchMs = 100, watchers = 0 }) {
  const stream = new WorkflowStream();
  let finished = 0;
  setHandler({ type: "signal", name: "finished" }, () => void finished++);
  const model = modelWith({ ...STREAMING_ACTIVITY, streamingTopic: "text", streamingBatchInterval: batchMs });
  const text = await streamText({ model, prompt }).text;
  // The stream cannot be read once the run has closed, so the run waits for its watchers.
  const answeredAt = Date.now();
  await condition(() => finished >= watchers, "10s");
  stream.detachPollers();
  return { text, heldMs: Date.now() - answeredAt };
}

// Only a streamed call heartbeats, so this one streams too, in batches wide enough to cost next to nothing.
export const unwatched = (prompt) => answer(prompt, { batchMs: 60_000 });

export async function fiveModels(prompt) {
  let last;
  for (let stage = 0; stage < 5; stage++) last = await generateText({ model: modelWith(ACTIVITY), prompt });
  return { text: last.text, heldMs: 0 };
}
