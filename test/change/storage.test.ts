import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { approvalStage, llmStage, openai, stage } from "restage";
import { folderStorage } from "restage/client";
import { describe } from "vitest";
import { z } from "zod";
import { type Rig, test } from "../support/rig.js";
import { define, openApproval } from "./scenario.js";

/** Large enough to be kept in a file. */
const LARGE = "x".repeat(100_000);

const folderOf = (rig: Rig) => join(rig.dir, "payloads");
const serveWithFolder = (rig: Rig, output) =>
  rig.serve([define("p", output)], { dataConverter: { externalStorage: folderStorage(folderOf(rig)) } });

/** Puts a file where the folder was, which stops even root from writing there. Gives the next run's error. */
async function failureWithoutFolder(rig: Rig, output) {
  await serveWithFolder(rig, output);
  rmSync(folderOf(rig), { recursive: true });
  writeFileSync(folderOf(rig), "");
  return (await rig.client.start("p", null)).result().catch((error) => error);
}

describe.concurrent("the payload folder", () => {
  test("that cannot be written costs one model call, and is named in the error", async ({ rig, expect }) => {
    rig.sim.reply({ chunks: [LARGE] });
    const model = openai("m", { mode: "stream", baseURL: rig.sim.url, apiKey: "sk-test" });
    const error = await failureWithoutFolder(rig, llmStage("write", { model, prompt: "Write." }));

    expect.soft(rig.sim.ledger).toHaveLength(1);
    expect(error).toMatchObject({ stage: "write", code: "storage_unavailable" });
    expect(error.stages.write.error.message).toMatch(/storage/i);
  });

  test("that cannot be written costs one side effect, and is named in the error", async ({ rig, expect }) => {
    let sent = 0;
    const error = await failureWithoutFolder(rig, stage("send", { run: () => `${++sent}${LARGE}` }));

    expect.soft(sent).toBe(1);
    expect(error).toMatchObject({ stage: "send", code: "storage_unavailable" });
    expect(error.stages.send.error.message).toMatch(/storage/i);
  });

  /** A run that waits for an answer, and whose payload files were deleted between two workers. */
  async function runWithoutFiles(rig: Rig) {
    const report = stage("report", { run: () => LARGE });
    const ok = approvalStage("ok", { needs: { report }, question: "Send it?", answer: z.boolean() });
    const worker = await serveWithFolder(rig, ok);
    const run = await rig.client.start("p", null);
    await openApproval(run);
    await worker.stop();
    const files = readdirSync(folderOf(rig));
    for (const file of files) rmSync(join(folderOf(rig), file));
    await serveWithFolder(rig, ok);
    return { run, files };
  }

  test("has lost a file of an open run: status() names it", async ({ rig, expect }) => {
    const { run, files } = await runWithoutFiles(rig);

    const { state, problem } = await run.status();
    expect(state).toBe("running");
    expect(files).not.toEqual([]);
    expect(problem).toMatch(new RegExp(files.join("|")));
  });

  test("has lost a file of an open run: cancel() still ends it", async ({ rig, expect }) => {
    const { run } = await runWithoutFiles(rig);
    await run.cancel();

    await expect(run.result()).rejects.toMatchObject({ code: expect.stringMatching(/^(cancelled|terminated)$/) });
  });

  test("holds files that only their owner can read, also when it was there before", async ({ rig, expect }) => {
    mkdirSync(folderOf(rig), { mode: 0o755 });
    await serveWithFolder(rig, stage("report", { run: () => LARGE }));
    await (await rig.client.start("p", null)).result();

    const modes = readdirSync(folderOf(rig)).map((file) =>
      (statSync(join(folderOf(rig), file)).mode & 0o777).toString(8),
    );
    expect([...new Set(modes)]).toEqual(["600"]);
  });
});
