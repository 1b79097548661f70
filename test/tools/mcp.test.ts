import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { serve } from "@hono/node-server";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { createMcpHandler, McpServer, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { mcpTools } from "restage";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { isToolShown } from "../../src/pipeline/tools-option.js";
import { type Rig, test } from "../support/rig.js";
import { collect, ofKind, until, watch } from "../support/watch.js";
import { agent, call, calls, define, offered, told } from "./calls.js";
import { createServer } from "./fixtures/mcp-server.mjs";
import { overStdio } from "./fixtures/stdio.mjs";

const retry = { initialInterval: 10 };
const effects = (rig: Rig, kind: string) =>
  rig.effects().flatMap((line) => (line.startsWith(`${kind} `) ? line.slice(kind.length + 1) : []));

function isAlive(pid: string) {
  try {
    return process.kill(Number(pid), 0);
  } catch {
    return false;
  }
}

async function listen(fetch) {
  const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { server, url: new URL(`http://127.0.0.1:${server.address().port}/mcp`) };
}

/** An HTTP server that keeps sessions. A restart forgets them. */
async function overHttp() {
  const sessions = new Map();
  const { server, url } = await listen(async (request) => {
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await createServer(request.headers.get("x-tenant")).connect(transport);
    return transport.handleRequest(request);
  });
  const connect = ({ tags }) =>
    new StreamableHTTPClientTransport(url, { requestInit: { headers: { "x-tenant": tags.tenant ?? "nobody" } } });
  const restart = () => {
    sessions.clear();
    server.closeAllConnections();
  };
  return { sessions, connect, restart };
}

test("a stdio server's awkward tools work, those that cannot are left out, and it ends with the worker", async ({
  rig,
}) => {
  const worker = await rig.serve([agent([define("whoami", () => "own"), mcpTools(overStdio)])]);
  const round = (names) => calls(call("files_read", { path: "a", lines: null }), ...names.map((name) => call(name)));
  rig.sim.reply(({ round: number, tools }) =>
    number === 1 ? round(["whoami", tools[2], "refuses", "throws", "chart", "files_read"]) : "Done.",
  );
  const run = await rig.client.start("agent", "Help.");
  await run.result();

  const renamed = expect.stringMatching(/^whoami__[0-9a-f]{6}$/);
  expect(offered(rig, 0)).toEqual(["whoami", "files_read", renamed, "refuses", "throws", "chart", "dies", "slow"]);
  expect(rig.sim.ledger[0].request.body.tools[2].parameters).toMatchObject({ properties: {}, required: [] });
  expect(told(rig)).toEqual([
    ...[`{"path":"a"}`, "own", "nobody", "No such file.", "The tool failed: it gave no reason that can be shown."],
    `[audio: left out, as a model cannot read audio/wav]\n{"total":3}`,
    expect.stringMatching(/^Invalid arguments for "files_read"/),
  ]);
  expect(rig.sim.ledger[1].request.toolResults[5].attachments).toMatchObject([{ url: "data:image/png;base64,AAAA" }]);
  const events = await collect(run.events());
  expect(ofKind(events, "stage:tool-result").find(({ tool }) => tool === "refuses")?.isError).toBe(true);
  expect(ofKind(events, "stage:warning").map(({ message }) => message)).toEqual(
    [/"farRef"/, /"notAnObject"/].map((name) => expect.stringMatching(name)),
  );
  expect(await rig.historyText(run.id)).not.toContain("hunter2");

  expect(effects(rig, "pid").map(isAlive)).toEqual([true]);
  await worker.stop();
  expect(effects(rig, "pid").map(isAlive)).toEqual([false]);
});

test("a server that dies is started again, and only a call that is idempotent is repeated", async ({ rig }) => {
  const repeating = mcpTools(overStdio, {
    name: "safe",
    idempotent: ["dies"],
    retry: { maximumAttempts: 2, ...retry },
  });
  await rig.serve([agent([mcpTools(overStdio, { retry }), repeating])]);
  rig.sim.next(calls(call("dies")), calls(call("whoami")), calls(call("safe_dies")), "Done.");
  await (await rig.client.start("agent", "Help.")).result();

  const unknown = "The tool failed: its server gave no answer. It may have taken effect.";
  expect(told(rig)).toEqual([unknown, "nobody", unknown]);
  expect(effects(rig, "call")).toEqual(["dies", "whoami", "dies", "dies"]);
});

test("over HTTP each tenant has its own connection, of which only so many are kept", async ({ rig }) => {
  const { sessions, connect } = await overHttp();
  const worker = await rig.serve([agent([mcpTools(connect, { maxConnections: 2 })])]);
  let most = 0;
  rig.sim.reply(({ toolResults }) => {
    most = Math.max(most, sessions.size);
    return toolResults[0]?.output ?? calls(call("whoami"));
  });
  const tenants = ["a", "b", "c", "a", "d"];
  const answer = async (tenant) =>
    (await (await rig.client.start("agent", "Who?", { tags: { tenant } })).result()).output;

  expect(await Promise.all(tenants.map(answer))).toEqual(tenants);
  expect(most).toBe(2);
  await worker.stop();
  expect(sessions.size).toBe(0);
});

test("a call waits for its approval, and reaches a server that has restarted meanwhile, once", async ({ rig }) => {
  const { sessions, connect } = await overHttp();
  const approval = (tool, { path }) => tool === "files.read" && path === "secret";
  await rig.serve([agent([mcpTools(connect, { approval, retry })])]);
  rig.sim.next(calls(call("files_read", { path: "secret", lines: 1 })), "Done.");
  const run = await rig.client.start("agent", "Help.");
  const { events, sees } = watch(run.events());
  await sees("stage:approval-requested");
  expect(effects(rig, "call")).toEqual([]);
  sessions.clear();
  await run.answer(ofKind(events, "stage:approval-requested")[0].approvalId, true);

  await run.result();
  expect([told(rig), effects(rig, "call")]).toEqual([[`{"path":"secret","lines":1}`], ["files.read"]]);
});

test("a call whose HTTP server restarts under it ends before its timeout, and the next one is served", async ({
  rig,
}) => {
  const { connect, restart } = await overHttp();
  await rig.serve([agent([mcpTools(connect, { retry, startToCloseTimeout: "1h" })])]);
  rig.sim.next(calls(call("slow")), calls(call("whoami")), "Done.");
  const run = await rig.client.start("agent", "Help.");
  await until(() => effects(rig, "call").length > 0);
  restart();
  await run.result();
  rig.open("slow");
  expect(told(rig)).toEqual(["The tool failed: its server gave no answer. It may have taken effect.", "nobody"]);
  expect(effects(rig, "call")).toEqual(["slow", "whoami"]);
});

test("a client that is already connected works too, on the newest protocol", async ({ rig }) => {
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: "sums", version: "1" });
    const schemas = { inputSchema: z.object({ n: z.number() }), outputSchema: z.object({ twice: z.number() }) };
    server.registerTool("double", schemas, ({ n }) => ({
      content: [{ type: "text", text: `{ "twice": ${2 * n} }` }],
      structuredContent: { twice: 2 * n },
    }));
    return server;
  });
  const { url } = await listen(handler.fetch);
  const connect = async () => {
    const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
    await client.connect(new StreamableHTTPClientTransport(url));
    expect(client.getProtocolEra()).toBe("modern");
    return client;
  };
  await rig.serve([agent([mcpTools(connect)])]);
  rig.sim.next(calls(call("double", { n: 4 })), "Done.");
  await (await rig.client.start("agent", "Help.")).result();
  expect(told(rig)).toEqual([`{ "twice": 8 }`]);
});

test("a server that hangs holds up a run only for its timeouts", async ({ rig }) => {
  const transports = [];
  const mute = () => {
    const transport = new StdioClientTransport({ command: "sh", args: ["-c", "cat >/dev/null"] });
    transports.push(transport);
    return transport;
  };
  const impatient = { connectTimeout: 200, retry: { maximumAttempts: 2, ...retry } };
  const never = mcpTools(() => new Promise(() => {}), { ...impatient, name: "never", onUnavailable: "skip" });
  const slow = mcpTools((await overHttp()).connect, { only: ["slow"], startToCloseTimeout: 1_500 });
  await rig.serve([agent([mcpTools(mute, impatient)], "fails"), agent([never, slow], "skips")]);

  await expect((await rig.client.start("fails", "Help.")).result()).rejects.toMatchObject({ code: "mcp_unavailable" });
  await until(() => transports.every(({ pid }) => pid === null));
  expect(rig.sim.ledger).toEqual([]);

  rig.sim.next(calls(call("slow")), "Done.");
  const run = await rig.client.start("skips", "Help.");
  await run.result();
  rig.open("slow");
  expect(told(rig)).toEqual(["The tool failed: it did not end within 1500 ms. It may have taken effect."]);
  expect(effects(rig, "call")).toEqual(["slow"]);
  const warnings = ofKind(await collect(run.events()), "stage:warning");
  expect(warnings.map(({ code }) => code)).toEqual(["mcp_unavailable", "outcome_unknown"]);
});

test("a name alone says whether a tool is shown, also beside a server whose tools are not", async ({ rig }) => {
  const { connect } = await overHttp();
  const only = ["files.read", "whoami"];
  const tools = [
    define("own", undefined, { shown: true }),
    define("all_hidden"),
    mcpTools(connect, { only }),
    mcpTools(connect, { only, shown: ["files.read"] }),
    mcpTools(connect, { only, name: "all", shown: true }),
  ];
  const pipeline = agent(tools);
  await rig.serve([pipeline]);
  rig.sim.next("Done.");
  await (await rig.client.start("agent", "Help.")).result();

  const shown = offered(rig, 0).map((name) => [
    name.replace(/__.*/, "*"),
    isToolShown(pipeline.stages.get("act"), name),
  ]);
  expect(shown).toEqual(
    Object.entries({
      ...{ own: true, all_hidden: false, "files_read*": false, whoami: false, files_read: true, "whoami*": false },
      ...{ all_files_read: true, all_whoami: true },
    }),
  );
});
