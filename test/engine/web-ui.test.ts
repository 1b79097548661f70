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
  const summary = async () =>
    (
      await Promise.all(
        page.frames().map((frame) =>
          frame
            .locator("li")
            .allInnerTexts()
            .catch(() => []),
        ),
      )
    ).flat();
  const tokens = stages.classify.usage.input + stages.classify.usage.output;
  await expect.poll(summary).toContain(`classify completed · attempt 2 · ${tokens} tokens · ${rig.sim.ledger[1].id}`);
  expect(await summary()).toContain(`reply running · attempt 1 · ${rig.sim.ledger[2].id}`);
  if (process.env.SCREENSHOT)
    await page.screenshot({
      path: process.env.SCREENSHOT.replace(".png", "-summary.png"),
      clip: { x: 0, y: 0, width: 1360, height: 720 },
    });

  rest.release();
  await run.result();
  await page.goto(`${base}/timeline`);
  for (const stage of ["account", "classify", "reply"]) await page.locator("svg").getByText(stage).first().waitFor();
  await page.setViewportSize({ width: 1360, height: 1200 });
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
}, 180_000);
