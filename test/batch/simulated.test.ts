import { WorkflowNotFoundError } from "@temporalio/client";
import { expect, it } from "vitest";
import { runBatch } from "../../src/batch/index.js";
import { scratchFolder } from "./scratch-folder.js";

/** A client whose runs end at once. Each start takes the next of `answers`, and then goes by the kind of worker. */
function workers({ simulated = false, version = "1", answers = [] }) {
  const calls = [];
  const run = (call) => {
    calls.push(call);
    const madeUp = answers.shift() ?? simulated;
    const usage = { input: 1, output: 1, ...(madeUp && { simulated: true }) };
    return { result: async () => ({ output: madeUp ? "made up" : "real", usage }) };
  };
  const client = {
    describe: async (id) => ({ id, version, inputSchema: {}, simulated }),
    start: async () => run("start"),
    get: (id) => ({
      status: () => Promise.reject(new WorkflowNotFoundError("There is no such run.", id, undefined)),
      rerun: async () => run("rerun"),
    }),
  };
  return { client, calls };
}

function setUp() {
  const folder = scratchFolder();
  const files = { rows: folder.write("rows.jsonl", '"a"\n'), out: folder.path("out.jsonl") };
  return {
    lines: () => folder.lines("out.jsonl"),
    async run({ client }, options = {}) {
      return (await runBatch(client, "p", { ...files, ...options })).tally;
    },
  };
}

it("marks a simulated result, and keeps it only while the workers are simulated", async () => {
  const { run, lines } = setUp();
  const dev = workers({ simulated: true });
  expect(await run(dev)).toMatchObject({ completed: 1, simulated: 1 });
  expect(await run(dev)).toMatchObject({ reused: 1, simulated: 1 });
  expect([lines(), dev.calls]).toMatchObject([[{ simulated: true, output: "made up" }], ["start"]]);

  expect(await run(workers({}))).toMatchObject({ reused: 0, completed: 1, simulated: 0, simulatedToReplace: 1 });
  expect(lines()).toMatchObject([{ output: "real" }]);
  expect(lines()[0]).not.toHaveProperty("simulated");
});

it.each([undefined, "keep", "redo"])("starts a simulated row of another version afresh (%s)", async (onNewVersion) => {
  const { run, lines } = setUp();
  await run(workers({ simulated: true }));
  const real = workers({ version: "2" });
  await run(real, { onNewVersion });
  expect([lines(), real.calls]).toMatchObject([[{ version: "2", output: "real" }], ["start"]]);
});

it("does not take a simulated run that it joined for a real one", async () => {
  const { run, lines } = setUp();
  await run(workers({ answers: [true] }));
  expect(lines()).toMatchObject([{ output: "real" }]);
});

it("fails a row that a simulated worker keeps answering beside real ones", async () => {
  const { run, lines } = setUp();
  await run(workers({ answers: [true, true] }));
  expect(lines()).toMatchObject([{ status: "failed", error: { code: "simulated" } }]);
});

it("refuses to redo real results with a simulator", async () => {
  const { run, lines } = setUp();
  await run(workers({}));
  const dev = workers({ simulated: true, version: "2" });
  await expect(run(dev, { onNewVersion: "redo" })).rejects.toMatchObject({ remedy: "use-real-workers" });
  expect([lines(), dev.calls]).toMatchObject([[{ version: "1", output: "real" }], []]);
});
