// A framework's build imports each route, on a machine that has no Temporal.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { execa } from "execa";
import { expect, inject, onTestFinished, test } from "vitest";
import { freePort } from "../../src/testing/free-port.js";
import { project } from "../cli/restage.js";

const page = readFileSync(new URL("../../docs/events.md", import.meta.url), "utf8");
const route = /## To a browser.*?```ts\n(.*?)```/s.exec(page)?.[1];

/** Runs `script` beside the manual's route, with Temporal's address at `port`. */
function besideRoute(script: string, port: number) {
  const { cwd } = project({ "route.mts": route, "main.mjs": script });
  const args = ["--import", new URL("../../node_modules/tsx/dist/loader.mjs", import.meta.url).href, "main.mjs"];
  return execa(process.execPath, args, { cwd, env: { TEMPORAL_ADDRESS: `127.0.0.1:${port}` }, ipc: true });
}

/** A way to the test's Temporal server, which hangs up on callers until it is opened. */
async function gate() {
  const [host, target] = inject("temporal").address.split(":");
  const state = { port: await freePort(), callers: 0, open: false };
  const server = createServer((socket) => {
    state.callers++;
    if (state.open) pipeline(socket, connect(Number(target), host), socket, () => {});
    else socket.destroy();
  });
  await once(server.listen(state.port, host), "listening");
  onTestFinished(() => void server.close());
  return state;
}

test("importing the manual's route connects to nothing", async () => {
  const temporal = await gate();
  await besideRoute('import "./route.mts";', temporal.port);
  expect(temporal.callers).toBe(0);
});

test("the route recovers when Temporal was down at its first request", async () => {
  const temporal = await gate();
  const server = besideRoute(
    `import { GET } from "./route.mts";
     const get = () => GET(new Request("http://127.0.0.1/"), { params: Promise.resolve({ id: "no-such-run" }) });
     process.on("message", () => get().then(({ status }) => process.send(status), () => process.send("failed")));`,
    temporal.port,
  );
  onTestFinished(() => void server.kill());
  server.catch(() => {});
  const ask = async () => (await Promise.all([server.getOneMessage(), server.sendMessage("get")]))[0];
  expect(await ask()).toBe("failed");
  temporal.open = true;
  await expect.poll(ask).toBe(404);
});
