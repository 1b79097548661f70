import { describe, expect, test } from "vitest";
import { z } from "zod";
import { ANTHROPIC, gate, KEY, PROVIDERS, serve } from "./providers.js";

const PAGE = { url: "https://example.com/a", title: "A" };
const FILE = { fileId: "file-1", filename: "terms.pdf" };
const REPLY = {
  reasoning: ["First I look.", "Then I answer."],
  text: "It is in the terms.",
  citations: [
    { ...PAGE, afterChunks: 1 },
    { url: "javascript:alert(1)", title: "B" },
    FILE,
    { ...PAGE, title: "Again" },
  ],
};
const SHOWN = { reasoning: "First I look.\n\nThen I answer.", citations: [PAGE, FILE] };

function overhear() {
  const chunks = [];
  const citations = [];
  return {
    chunks,
    heard: () => ({ reasoning: chunks.join(""), citations }),
    onTextDelta: () => {},
    onReasoningDelta: (delta) => chunks.push(delta),
    onCitation: (citation) => citations.push(citation),
  };
}

describe.each(PROVIDERS.slice(0, 4))("$name", (provider) => {
  test("reasoning and each safe source are passed on, and are in the response", async () => {
    const { model } = await serve(provider, { reply: REPLY });
    const { chunks, heard, ...listeners } = overhear();
    const response = await model.respond({ userMessage: "Where?", ...listeners });
    expect(response).toMatchObject({ output: REPLY.text, ...SHOWN });
    expect(heard()).toEqual(SHOWN);
    expect(chunks).toHaveLength(provider.streams ? 6 : 1);
  });
});

test("dropped streams, a resume, a poll and a watcher all give the same reasoning and sources", async () => {
  const { sim, model } = await serve(undefined, { reply: REPLY });
  sim.faults.dropEvery = 2;
  const readers = [overhear(), overhear(), overhear(), overhear()];
  const { rawResponseId: id } = await model.respond({ userMessage: "Where?", ...readers[0] });
  await model.respond({ resumeResponseId: id, ...readers[1] });
  await model.background.watch(id, { signal: new AbortController().signal, ...readers[2] });
  sim.faults.restream = "refuse";
  await model.respond({ resumeResponseId: id, ...readers[3] });
  for (const { heard } of readers) expect(heard()).toEqual(SHOWN);
});

test("a poll catches up with reasoning whose stream broke half way", async () => {
  const { sim, model } = await serve();
  const { open, opened } = gate();
  sim.next({ ...REPLY, holdReasoning: { afterChunks: 4, until: opened } });
  Object.assign(sim.faults, { endEvery: 4, restream: "refuse" });
  const { chunks, heard, ...listeners } = overhear();
  const call = model.respond({ userMessage: "Where?", ...listeners });
  await expect.poll(() => chunks.length).toBe(4);
  open();
  await call;
  expect(heard()).toEqual(SHOWN);
  expect(chunks.at(-1)).toBe(" I answer.");
});

test.each([PROVIDERS[0], ANTHROPIC])("$name: a tool loop's reasoning joins up, without the key", async (provider) => {
  const { sim, model } = await serve(provider);
  const tools = [{ type: "function", name: "now", description: "The time.", input: z.object({}), run: () => "noon" }];
  sim.next(
    { reasoning: `Use ${KEY}`, toolCalls: [{ name: "now", arguments: {} }] },
    { reasoning: "Done.", text: "12" },
  );
  const { chunks, ...listeners } = overhear();
  const response = await model.respond({ userMessage: "When?", tools, ...listeners });
  expect(response.reasoning).toBe("Use sk-m[redacted]\n\nDone.");
  expect(chunks.join("")).toBe(response.reasoning);
  expect(response).not.toHaveProperty("citations");
});

test("a citation holds no password or key, and a summary is asked for beside the effort", async () => {
  const { sim, model } = await serve();
  sim.next({ text: "So.", citations: [{ url: `https://me:hunter2@example.com/?key=${KEY}`, title: KEY }] });
  const providerOptions = { reasoning: { summary: "auto" } };
  const { citations } = await model.respond({ userMessage: "Where?", reasoningEffort: "low", providerOptions });
  expect(citations).toEqual([{ url: "https://example.com/?key=sk-m[redacted]", title: "sk-m[redacted]" }]);
  expect(sim.ledger[0].request.body.reasoning).toEqual({ effort: "low", summary: "auto" });
});
