import { mkdtempSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, Connection } from "@temporalio/client";
import { execaNode } from "execa";
import { startTemporal } from "restage/testing";
import { afterEach, expect, test, vi } from "vitest";

afterEach(() => vi.unstubAllEnvs());

function isListening(address) {
  const [host, port] = address.split(":");
  return new Promise((resolve) => {
    const socket = connect(Number(port), host, () => resolve(Boolean(socket.destroy())));
    socket.on("error", () => resolve(false));
  });
}

async function withClient(address, use) {
  const connection = await Connection.connect({ address });
  return use(new Client({ connection })).finally(() => connection.close());
}

test("a server started again on its port and database still has its runs, and refuses to share the port", async () => {
  const dbFile = join(mkdtempSync(join(tmpdir(), "restage-")), "new folder", "temporal.db");
  const first = await startTemporal({ dbFile });
  const port = Number(first.address.split(":")[1]);
  await withClient(first.address, (client) => client.workflow.start("any", { workflowId: "kept", taskQueue: "none" }));
  await expect(startTemporal({ port })).rejects.toThrow(`Port ${port} is not free`);
  await first.close();
  expect(await isListening(first.address)).toBe(false);

  await using second = await startTemporal({ port, dbFile, ui: true });
  const { status } = await withClient(second.address, (client) => client.workflow.getHandle("kept").describe());
  expect(status.name).toBe("RUNNING");
  expect((await fetch(second.uiUrl)).status).toBe(200);
});

test("the server ends when its parent gets SIGKILL", async () => {
  const parent = execaNode(join(import.meta.dirname, "server-parent.mjs"), { reject: false });
  const address = await parent.getOneMessage();
  expect(await isListening(address)).toBe(true);
  parent.kill("SIGKILL");
  await expect.poll(() => isListening(address)).toBe(false);
});

test("a wrong TEMPORAL_CLI_PATH is an error, not a reason to look elsewhere", async () => {
  vi.stubEnv("TEMPORAL_CLI_PATH", join(tmpdir(), "no-such-temporal"));
  await expect(startTemporal()).rejects.toThrow(/TEMPORAL_CLI_PATH is ".*no-such-temporal", which is not a program/);
});

test("a program that is not the Temporal CLI fails at once, with what it printed", async () => {
  vi.stubEnv("TEMPORAL_CLI_PATH", process.execPath);
  await expect(startTemporal()).rejects.toThrow(/did not start[\s\S]*Cannot find module/);
});
