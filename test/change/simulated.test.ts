import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { freePort } from "../../src/testing/free-port.js";
import { launch, project, restage } from "../cli/restage.js";
import { test } from "../support/rig.js";

const FILE = new URL("./fixtures/poem.mjs", import.meta.url);

/** The commands that a user types in `cwd`. `batch` has one row, and gives the line of its result. */
function commands(cwd: string, env: object) {
  writeFileSync(join(cwd, "rows.jsonl"), "{}\n");
  const cli = (...args: string[]) => restage(args, { cwd, env });
  async function batch() {
    expect(await cli("batch", "poem", "rows.jsonl", "--out", "out.jsonl")).toMatchObject({ exitCode: 0 });
    return JSON.parse(readFileSync(join(cwd, "out.jsonl"), "utf8"));
  }
  return { cli, batch, run: (id: string) => cli("run", "poem", "--id", id, "--input", "{}") };
}

test("what `dev` makes up without a key says so in run, show, ls and a batch's results", async () => {
  const { cwd } = project({ "poem.mjs": readFileSync(FILE, "utf8") });
  const [port, uiPort] = [await freePort(), await freePort()];
  const dev = launch(["dev", "poem.mjs", "--port", `${port}`, "--ui-port", `${uiPort}`], { cwd });
  onTestFinished(() => dev.stop().then(() => {}));
  await dev.prints("Serving poem@1");
  const { cli, run, batch } = commands(cwd, { TEMPORAL_ADDRESS: `127.0.0.1:${port}` });

  const { stdout } = await run("first");
  expect.soft(JSON.parse(stdout)).toMatchObject({ simulated: true, usage: { simulated: true } });
  expect.soft((await cli("show", "first")).stdout).toMatch(/simulated/i);
  expect.soft(await batch()).toMatchObject({ status: "completed", simulated: true });
  await expect.poll(async () => (await cli("ls")).stdout).toMatch(/^(?=.*first).*simulated/im);
});

test("a made-up result says so to a client: in the result, the status and the list", async ({ rig }) => {
  await rig.spawn(FILE, { RESTAGE_SIMULATOR_URL: rig.sim.url });
  const run = await rig.client.start("poem", {});

  expect(await run.result()).toMatchObject({ simulated: true, usage: { simulated: true } });
  expect(await run.status()).toMatchObject({ simulated: true, usage: { simulated: true } });
  await expect.poll(() => rig.client.list()).toMatchObject([{ id: run.id, simulated: true }]);
});

test("with real workers, start, run --id, batch and rerun never hand back what was made up", async ({ rig }) => {
  const { run, batch } = commands(rig.dir, rig.env);
  const [started, typed, repeated] = ["started", "typed", "repeated"].map((name) => `${rig.taskQueue}-${name}`);
  const start = async (id: string) => (await rig.client.start("poem", {}, { id })).result();
  rig.sim.reply("Made up.");
  const worker = await rig.spawn(FILE, { RESTAGE_SIMULATOR_URL: rig.sim.url });
  await Promise.all([start(started), start(typed), start(repeated), batch()]);
  await worker.terminate();
  rig.sim.reply("Real.");
  await rig.spawn(FILE);

  const results = {
    start: await start(started),
    run: JSON.parse((await run(typed)).stdout),
    batch: await batch(),
    rerun: await (await rig.client.get(repeated).rerun()).result(),
  };
  for (const [how, result] of Object.entries(results)) {
    expect.soft(result.output, how).toBe("Real.");
    expect.soft(result.simulated, how).toBeFalsy();
  }
  // A real result is still given back, and not paid for again.
  expect((await start(started)).output).toBe("Real.");
  expect(rig.sim.ledger.filter(({ text }) => text === "Real.")).toHaveLength(4);
});
