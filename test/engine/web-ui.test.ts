import { expect, inject } from "vitest";
import { triage } from "../../examples/triage.js";
import { openPage } from "../support/browser.js";
import { test } from "../support/rig.js";
import { latch, watch } from "../support/watch.js";

// SCREENSHOT=docs/images/web-ui.png npx vitest run test/engine/web-ui.test.ts remakes the picture in the docs.
test("in the Web UI a run reads like its pipeline", async ({ rig }) => {
  const rest = latch();
  rig.sim.next({ json: { team: "sales", urgent: true }, queuedMs: 600 }, { queuedMs: 600 }, { holdQueued: rest });
  await rig.serve([triage]);
  const page = await openPage();
  const run = await rig.client.start(triage, { customer: "c1", text: "I was charged twice." }, { id: "ticket-42" });
  await watch(run.events()).sees("stage:llm-response-created", 3);
  const { runId, stages } = await run.status();
  const base = `${inject("temporal").uiUrl}/namespaces/default/workflows/ticket-42/${runId}`;

  await page.goto(`${base}/user-metadata`);
  const row = async (stage) => {
    for (const frame of page.frames()) {
      const cells = await frame
        .locator("tr", { hasText: stage })
        .locator("td")
        .allInnerTexts()
        .catch(() => []);
      if (cells.length > 0) return cells.map((cell) => cell.trim());
    }
  };
  const tokens = `${stages.classify.usage.input + stages.classify.usage.output}`;
  await expect.poll(() => row("classify")).toEqual(["classify", "completed", "2", rig.sim.ledger[1].id, tokens]);
  expect(await row("reply")).toEqual(["reply", "running", "1", rig.sim.ledger[2].id, ""]);
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT.replace(".png", "-summary.png") });

  rest.release();
  await run.result();
  await page.goto(`${base}/timeline`);
  for (const stage of ["account", "classify", "reply"]) await page.locator("svg").getByText(stage).first().waitFor();
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
}, 180_000);
