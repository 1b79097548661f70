import { llmStage, openai, tool, toolContent } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { calls, define } from "../change/scenario.js";
import { test } from "../support/rig.js";
import { collect, ofKind } from "../support/watch.js";

const png = (bytes) => ({ data: new Uint8Array(bytes).fill(7), mediaType: "image/png" });
const returning = (run) => tool("look", { description: "", input: z.object({}), run });
const asking = (id, look) => define(id, llmStage("ask", { model: openai("m"), prompt: "Look.", tools: [look] }));

test("a tool's image and file reach the model as such, also in a rerun that does not run it again", async ({ rig }) => {
  let runs = 0;
  const pdf = { data: Buffer.from("%PDF"), mediaType: "application/pdf" };
  await rig.serve([
    asking(
      "p",
      returning(() => ++runs && toolContent("A chart.", png(100_000), pdf)),
    ),
  ]);
  rig.sim.next(calls("look", {}), { httpError: { status: 429, code: "insufficient_quota" } }, "It rises.");
  const run = await rig.client.start("p", null);
  await expect(run.result()).rejects.toMatchObject({ code: "quota" });

  expect((await (await run.rerun()).result()).output).toBe("It rises.");
  expect(runs).toBe(1);
  expect(rig.sim.ledger.at(-1).request.toolResults).toMatchObject([
    {
      output: "A chart.",
      attachments: [
        { type: "image", url: `data:image/png;base64,${Buffer.from(png(100_000).data).toString("base64")}` },
        { type: "file", url: "data:application/pdf;base64,JVBERg==", filename: "file-2.pdf" },
      ],
    },
  ]);
  const events = await collect(run.events());
  expect(ofKind(events, "stage:tool-result")).toMatchObject([{ result: "A chart." }]);
  expect(JSON.stringify(events)).not.toContain("base64");
});

test("one that is too large fails once, and JSON that only looks like content stays JSON", async ({ rig }) => {
  let runs = 0;
  await rig.serve([
    asking(
      "large",
      returning(() => ++runs && toolContent(png(2e6))),
    ),
  ]);
  rig.sim.next(calls("look", {}));
  await expect((await rig.client.start("large", null)).result()).rejects.toMatchObject({ code: "payload_too_large" });
  expect(runs).toBe(1);

  const content = toolContent({ type: "image", url: "https://127.0.0.1/a.png", detail: "low" });
  for (const result of [content, JSON.parse(JSON.stringify(content))]) {
    rig.sim.next(calls("look", {}), "Seen.");
    await openai("m").respond({ userMessage: "Look.", tools: [returning(() => result)] });
    expect(rig.sim.ledger.at(-1).request.toolResults[0].attachments).toEqual(
      result === content ? content.attachments : undefined,
    );
  }
  expect(() => toolContent({ type: "image", url: "/etc/a.png" })).toThrow(/https or data URL/);
});
