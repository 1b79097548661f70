import { join } from "node:path";
import { startSimulator } from "restage/testing";
import { afterAll, beforeAll, beforeEach, expect, inject, test, vi } from "vitest";
import { freePort } from "../../src/testing/free-port.js";
import { launch, project, restage } from "./restage.js";

const PIPELINES = join(import.meta.dirname, "fixtures/pipelines.ts");
const NEVER = new Promise(() => {});

const simulator = await startSimulator();
const env = { TEMPORAL_ADDRESS: inject("temporal").address, RESTAGE_TASK_QUEUE: "cli-commands" };
const metrics = `127.0.0.1:${await freePort()}`;
const worker = launch(["worker", PIPELINES, "--metrics", metrics], {
  env: { ...env, OPENAI_BASE_URL: simulator.url, OPENAI_API_KEY: "sk-test" },
});

beforeAll(() => vi.waitFor(() => expect(worker.output()).toContain("Worker ready"), 60_000));
beforeEach(() => {
  simulator.ledger.length = 0;
});
afterAll(async () => {
  await worker.stop("SIGKILL");
  await simulator.close();
});

const cli = (...args) => restage(args, { env });
const note = (text) => ["--input", JSON.stringify({ text })];
const outputOf = ({ stdout }) => JSON.parse(stdout).output;

test("run prints plain progress on stderr and only the result on stdout; show and watch tell the story", async () => {
  simulator.next({ json: { team: "sales" } }, { json: { team: "tech" } }, "Try \u001b[31mthis\u009b.");
  const run = await cli("run", "triage", "--id", "story", ...note("help"));
  expect(run.exitCode).toBe(0);
  expect(outputOf(run)).toEqual({ classify: { team: "tech" }, reply: "Try \u001b[31mthis\u009b." });
  expect(run.stderr).toMatch(
    /^Run story\nclassify: started\n[\s\S]*classify: answer rejected: team[\s\S]*reply: completed/,
  );

  const [show, json, watch] = await Promise.all([
    cli("show", "story"),
    cli("show", "story", "--json"),
    cli("watch", "story", "--json"),
  ]);
  expect(show.stdout).toMatch(
    /attempt 1.*\n +\{"team":"sales"\}\n +rejected: team.*\n +attempt 2.*\n +\{"team":"tech"\}/,
  );
  expect(JSON.parse(json.stdout)).toMatchObject({ state: "completed", output: outputOf(run), attempts: { length: 3 } });
  const kinds = watch.stdout.split("\n").map((line) => JSON.parse(line).kind);
  expect([kinds[0], kinds.at(-1)]).toEqual(["pipeline:start", "pipeline:end"]);
  for (const { all } of [run, show, json, watch]) expect(all).not.toMatch(/(?!\n)\p{Cc}/u);
});

test("rerun --from pays only for that stage", async () => {
  await cli("run", "triage", "--id", "first", ...note("help"));
  simulator.next("Better.");
  const rerun = await cli("rerun", "first", "--from", "reply");
  expect(outputOf(rerun).reply).toBe("Better.");
  expect(rerun.stderr).toContain("classify: reused");
  expect(simulator.ledger).toHaveLength(3);
});

test("--input reads a file as Windows saves it, and stdin; --pipeline-version picks a version", async () => {
  const json = '{\r\n  "text": "naïve 😀"\r\n}\r\n';
  const { cwd } = project({ "utf16.json": Buffer.from(`\ufeff${json}`, "utf16le") });
  const runs = await Promise.all([
    cli("run", "echo", "--input", `@${join(cwd, "utf16.json")}`),
    restage(["run", "echo", "--pipeline-version", "1", "--input", "-"], { env, input: `\ufeff${json}` }),
  ]);
  expect(runs.map(outputOf)).toEqual(["NAÏVE 😀", "naïve 😀"]);
});

test("a failed run exits 1 and names the stage, the code and the cause", async () => {
  const { exitCode, stdout, stderr } = await cli("run", "broken", "--id", "bad one", ...note("no\u001b[2J"));
  expect({ exitCode, stdout }).toEqual({ exitCode: 1, stdout: "" });
  expect(stderr).toContain('Stage "refuse" failed (no_way): no\\u001b[2J');
  expect(stderr).toContain("restage show 'bad one'");
});

test("a bug in a stage is shown with its line and all its attempts", async () => {
  const run = await cli("run", "buggy", "--id", "bug", ...note(""));
  const show = await cli("show", "bug");
  const place = /reading 'field'\)\n +at .*fixtures.pipelines\.ts:\d+:\d+\)?$/m;
  expect(run.stderr).toMatch(place);
  expect(show.stdout).toMatch(place);
  expect(show.stdout).toMatch(/✗ slip .*attempt 3\n/);
});

test("--token-budget stops the next call", async () => {
  const { exitCode, stderr } = await cli("run", "triage", "--token-budget", "1", ...note("help"));
  expect({ exitCode, stderr }).toEqual({ exitCode: 1, stderr: expect.stringContaining("budget") });
  expect(simulator.ledger).toHaveLength(1);
});

test.each([
  [["watch", "nothing"], /no run "nothing"/i],
  [["cancel", "nothing"], /no run "nothing"/i],
  [["run", "echo", "--input", "{text:1}"], /Cannot read --input as JSON/],
  [["run", "echo", "--input", '{"id":12345678901234567890}'], /"id" is too large/],
  [["run", "echo", "--input", "{}", "--token-budget", "lots"], /whole number/],
  [["worker", "missing.ts"], /There is no file missing.ts/],
  [["frobnicate"], /unknown command/],
])("restage %j exits 2 and says why", async (args, reason) => {
  expect(await cli(...args)).toMatchObject({ exitCode: 2, stdout: "", stderr: expect.stringMatching(reason) });
});

test("Ctrl-C leaves the run going, and cancel then reaches the provider", async () => {
  simulator.next({ hold: { afterChunks: 1, until: NEVER } });
  const run = launch(["run", "triage", "--id", "slow", ...note("help")], { env });
  await run.prints("classify: attempt 1 is response");
  const { exitCode, stderr } = await run.stop();
  expect(exitCode).toBe(130);
  expect(stderr).toMatch(/restage watch slow[\s\S]*restage cancel slow/);
  expect(simulator.ledger).toMatchObject([{ status: "in_progress", cancelRequests: 0 }]);

  expect(JSON.parse((await cli("cancel", "slow", "--json")).stdout)).toEqual({ id: "slow", state: "cancelling" });
  expect(await cli("watch", "slow")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("was cancelled") });
  expect(simulator.ledger).toMatchObject([{ status: "cancelled" }]);
});

test("ls shows what waits for an answer, and answer checks it", async () => {
  const { stdout: id } = await cli("run", "gated", "--detach", ...note("Refund?"));
  await expect
    .poll(async () => (await cli("ls", "--waiting")).stdout)
    .toMatch(new RegExp(`${id} +gated +running .* approve#\\w+$`));
  expect((await cli("show", id)).stdout).toMatch(new RegExp(`restage answer ${id} '?approve#\\w+'? --value`));

  const wrong = await cli("answer", id, "approve", "--value", '{"ok":"yes"}');
  expect(wrong).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("ok") });
  expect((await cli("answer", id, "approve", "--value", '{"ok":true}')).exitCode).toBe(0);
  expect((await cli("watch", id)).stdout).toContain('"output":{"ok":true}');
});

test("a run with no worker says so; a worker with no key fails it, and SIGTERM stops that worker cleanly", async () => {
  const own = { env: { ...env, RESTAGE_TASK_QUEUE: "keyless" } };
  const run = launch(["run", "triage", ...note("help")], own);
  await run.prints('No worker is polling task queue "keyless"');

  const keyless = launch(["worker", PIPELINES], { env: { ...own.env, OPENAI_BASE_URL: simulator.url } });
  expect(await run.done).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("OPENAI_API_KEY") });
  expect(simulator.ledger).toEqual([]);

  const { exitCode, stderr } = await keyless.stop("SIGTERM");
  expect(exitCode).toBe(0);
  expect(stderr.split("\n").map((line) => JSON.parse(line))).toContainEqual(
    expect.objectContaining({ level: "info", taskQueue: "keyless", pipelines: expect.arrayContaining(["triage@1"]) }),
  );
});

test("worker --metrics serves Prometheus", async () => {
  await cli("run", "echo", ...note("hi"));
  expect(await (await fetch(`http://${metrics}/metrics`)).text()).toContain("temporal_workflow_completed");
});

test("graph draws a file's pipelines, from any folder", async () => {
  const file = join(import.meta.dirname, "../../examples/triage.ts");
  const { stdout } = await restage(["graph", file], { cwd: project({}).cwd });
  expect(stdout).toMatch(/^flowchart LR\n {2}subgraph p0\["triage v1"\]/);
  const node = (id) => stdout.match(new RegExp(`(\\w+)\\W+${id}`))[1];
  expect(stdout).toContain(`${node("classify")} --> ${node("reply")}`);
  expect(stdout).toContain(`${node("account")} -.-> ${node("reply")}`);
});
