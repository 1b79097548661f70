import { randomUUID } from "node:crypto";
import { createClient } from "redis";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { cachedTools, memoryCache, redisCache } from "../../src/chat/index.js";
import { tool } from "../../src/pipeline/tool.js";
import { StageError } from "../../src/protocol/stage-error.js";
import { type Server, startRedis } from "./servers.js";
import { through } from "./turns.js";

let server: Server;
let redis: Awaited<ReturnType<typeof connect>>;
const connect = (url: string) =>
  createClient({ url })
    .on("error", () => {})
    .connect();

beforeAll(async () => {
  server = await startRedis();
  redis = await connect(server.url);
}, 600_000);
afterAll(async () => {
  redis?.destroy();
  await server?.stop();
});

function counted(name = "lookup", options = {}) {
  let calls = 0;
  const run = vi.fn(async (_args, _context): Promise<unknown> => `result ${++calls}`);
  const input = z.object({ a: z.number().optional(), b: z.number().optional() });
  return { run, tool: tool(name, { description: "", input, run, ...options }) };
}

async function ask(stage, { name = "lookup", args = {}, metadata = {} } = {}) {
  return (await through(stage, { toolCalls: [{ name, args }], metadata })).toolCalls[0].result;
}

describe.each([
  ["in memory", () => memoryCache()],
  ["in Redis", () => redisCache(redis, { prefix: randomUUID() })],
])("with results kept %s", (_, newCache) => {
  test("equal arguments in any order share a result; other arguments and tools with no TTL do not", async () => {
    const [lookup, send] = [counted(), counted("send")];
    const stage = cachedTools({ tools: [lookup.tool, send.tool], ttlMs: { lookup: 600_000 }, cache: newCache() });
    expect(await ask(stage, { args: { a: 1, b: 2 } })).toBe("result 1");
    expect(await ask(stage, { args: { b: 2, a: 1 } })).toBe("result 1");
    expect(await ask(stage, { args: { a: 2, b: 1 } })).toBe("result 2");
    expect([await ask(stage, { name: "send" }), await ask(stage, { name: "send" })]).toEqual(["result 1", "result 2"]);
  });

  test("a result expires", async () => {
    const stage = cachedTools({ tools: [counted().tool], ttlMs: 50, cache: newCache() });
    await expect.poll(() => ask(stage)).toBe("result 2");
  });

  test("tenants never see each other's results, and a turn with no tenant shares with nobody", async () => {
    const scope = ({ metadata }) => metadata.tenant;
    const stage = cachedTools({ tools: [counted().tool], ttlMs: 600_000, scope, cache: newCache() });
    const both = () => Promise.all(["acme", "globex"].map((tenant) => ask(stage, { metadata: { tenant } })));
    const first = await both();
    expect(new Set(first).size).toBe(2);
    expect(await both()).toEqual(first);
    expect([await ask(stage), await ask(stage)]).toEqual(["result 3", "result 4"]);
  });

  test("concurrent misses share one call, which outlives the turn that began it", async () => {
    const { tool, run } = counted();
    let finish = (_: string) => {};
    run.mockReturnValueOnce(new Promise((resolve) => (finish = resolve)));
    const stage = cachedTools({ tools: [tool], ttlMs: 600_000, cache: newCache() });
    const first = new AbortController();
    const cancelled = through(stage, { toolCalls: [{ name: "lookup" }] }, first.signal).catch(() => {});
    const others = Promise.all(Array.from({ length: 20 }, () => ask(stage)));
    await expect.poll(() => run.mock.calls.length).toBe(1);
    first.abort();
    finish("shared");
    expect(await others).toEqual(Array(20).fill("shared"));
    await cancelled;
    expect(run).toHaveBeenCalledOnce();
  });
});

test("two workers share results through Redis", async () => {
  const { tool } = counted();
  const worker = () => cachedTools({ tools: [tool], ttlMs: 600_000, cache: redisCache(redis) });
  expect([await ask(worker()), await ask(worker())]).toEqual(["result 1", "result 1"]);
});

test("when Redis goes down the tool runs, and the turn says so", async () => {
  const doomed = await startRedis();
  const client = await connect(doomed.url);
  onTestFinished(() => client.destroy());
  await doomed.stop();
  const stage = cachedTools({ tools: [counted().tool], ttlMs: 1000, cache: redisCache(client) });
  const { toolCalls, warnings } = await through(stage, { toolCalls: [{ name: "lookup" }] });
  expect(toolCalls[0].result).toBe("result 1");
  expect(warnings[0]).toMatch(/^failed_open: The tool cache failed/);
});

test("memory is bounded by entries and by size", async () => {
  const cache = memoryCache({ maxEntries: 2, maxCharacters: 100 });
  for (const key of ["a", "b", "c"]) await cache.set(key, key, 600_000);
  await cache.set("big", "x".repeat(200), 600_000);
  expect(await Promise.all(["a", "b", "c", "big"].map(cache.get))).toEqual([undefined, "b", "c", undefined]);
});

test("a call that fails, hangs, is invalid or lacks approval is shown as failed, and is not cached", async () => {
  const [lookup, hangs, guarded] = [counted(), counted("hangs"), counted("guarded", { approval: true })];
  lookup.run.mockRejectedValueOnce(new StageError("database is down"));
  hangs.run.mockReturnValue(new Promise(() => {}));
  const stage = cachedTools({ tools: [lookup.tool, hangs.tool, guarded.tool], ttlMs: 600_000, timeoutMs: 200 });
  const calls = [{ name: "lookup" }, { name: "hangs" }, { name: "lookup", args: { a: "1" } }];
  const { toolCalls, warnings } = await through(stage, {
    toolCalls: [...calls, { name: "nope" }, { name: "guarded" }],
  });
  expect(toolCalls).toMatchObject(
    [/database is down/, /more than 200 ms/, /Invalid arguments for "lookup": a:/, /no tool named "nope"/, /./].map(
      (message) => ({
        isError: true,
        result: expect.stringMatching(message),
      }),
    ),
  );
  expect(warnings).toHaveLength(5);
  expect(warnings).toContainEqual(expect.stringMatching(/approval/));
  expect(guarded.run).not.toHaveBeenCalled();
  expect(await ask(stage)).toBe("result 1");
});

test("the model is not shown an ordinary error, and the warning that names it holds no password", async () => {
  const { tool, run } = counted();
  run.mockRejectedValueOnce(new Error("No row for ada at https://svc:hunter2@127.0.0.1/db"));
  const turn = await through(cachedTools({ tools: [tool], ttlMs: 0 }), { toolCalls: [{ name: "lookup" }] });
  expect(turn.toolCalls[0].isError).toBe(true);
  expect(JSON.stringify([turn.prompt, turn.patch])).not.toMatch(/hunter2|No row/);
  expect(turn.warnings).toEqual([expect.stringContaining("No row for ada at https://[redacted]@127.0.0.1/db")]);
});

test("a result that JSON would change is a failure, with its path", async () => {
  const { tool, run } = counted();
  run.mockResolvedValueOnce({ stock: new Map([["a", 1]]) });
  expect(await ask(cachedTools({ tools: [tool], ttlMs: 0 }))).toMatch(/\.stock is a Map/);
});

test("each call has its own idempotency key, and one that has a result is not run", async () => {
  const { tool, run } = counted();
  const toolCalls = [{ name: "lookup" }, { name: "lookup", result: "given" }, { name: "lookup" }];
  await through(cachedTools({ tools: [tool], ttlMs: 0 }), { toolCalls });
  expect(run).toHaveBeenCalledTimes(2);
  expect(new Set(run.mock.calls.map(([, context]) => context.idempotencyKey)).size).toBe(2);
});

test("a call keeps its key wherever it stands in the list, and no other call takes it", async () => {
  const keysOf = async (...calls) => {
    const { tool, run } = counted();
    await through(cachedTools({ tools: [tool], ttlMs: 0 }), {
      toolCalls: calls.map((args) => ({ name: "lookup", args })),
    });
    return new Map(run.mock.calls.map(([{ a }, context]) => [a, context.idempotencyKey]));
  };
  const first = await keysOf({ a: 1, b: 0 }, { a: 2 });
  const second = await keysOf({ a: 3 }, { a: 2 }, { b: 0, a: 1 });
  expect([second.get(1), second.get(2)]).toEqual([first.get(1), first.get(2)]);
  expect([...first.values()]).not.toContain(second.get(3));
});

test("a TTL for a tool that is not there is refused", () => {
  expect(() => cachedTools({ tools: [counted().tool], ttlMs: { lokup: 5 } })).toThrow(/"lokup"/);
});
