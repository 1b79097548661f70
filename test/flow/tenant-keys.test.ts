import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { chatCompletions, input, llmStage, openai, pipeline, StageError } from "restage";
import { expect, onTestFinished, vi } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { keyGateway } from "./key-gateway.js";

const FIXTURE = new URL("./fixtures/tenants.mjs", import.meta.url);
const TEXT = "Dear customer, all is well.";
const keyOf = (tenant?: string, edition = 1) => `sk-${tenant}-secret${edition}0123456789`;

function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

test("each tenant's key makes, resumes and cancels its response, through a kill, an outage and a rotation", async ({
  rig,
}) => {
  const gateway = await keyGateway(rig.sim.url);
  const store = (tenant: string, key: string) => writeFileSync(join(rig.dir, `key-${tenant}`), key);
  const env = { OPENAI_BASE_URL: gateway.url };
  const { open, opened } = gate();
  rig.sim.reply({ text: TEXT, hold: { afterChunks: 2, until: opened } });
  const [first, ...runs] = await Promise.all([
    rig.spawn(FIXTURE, env),
    ...["acme", "bolt", "crux"].map((tenant) => {
      store(tenant, keyOf(tenant));
      return rig.client.start("letter", tenant, { tags: { tenant } });
    }),
  ]);
  const [acme, bolt, crux] = runs;
  const responseOf = (tenant: string) =>
    rig.sim.ledger.find(({ request }) => request.headers.authorization === `Bearer ${keyOf(tenant)}`)?.id ?? "none";
  const keysOf = (tenant: string, kind: string) => [
    ...new Set(
      gateway.seen.filter((it) => it.responseId === responseOf(tenant) && it.kind === kind).map((it) => it.key),
    ),
  ];
  for (const [at, tenant] of ["acme", "bolt", "crux"].entries()) {
    await expect.poll(async () => (await rig.historyText(runs[at].id)).includes(responseOf(tenant))).toBe(true);
  }

  await first.kill();
  store("bolt", `down ${keyOf("bolt")}`);
  const second = await rig.spawn(FIXTURE, env);
  // An execution asks for the key twice, so this is more than the one attempt that the stage is allowed.
  await expect.poll(() => rig.effects().length).toBeGreaterThan(2);
  store("bolt", keyOf("bolt", 2));
  await expect.poll(() => keysOf("bolt", "read")).toContain(keyOf("bolt", 2));
  await expect.poll(() => keysOf("acme", "read")).toEqual([keyOf("acme")]);

  await crux.cancel();
  await expect(crux.result()).rejects.toMatchObject({ code: "cancelled" });
  expect(keysOf("crux", "cancel")).toEqual([keyOf("crux")]);
  open();
  for (const run of [acme, bolt]) expect((await run.result()).output).toBe(TEXT);

  const created = gateway.seen.filter(({ kind }) => kind === "create").map(({ key }) => key);
  expect(created.sort()).toEqual(["acme", "bolt", "crux"].map((tenant) => keyOf(tenant)));
  for (const { key, responseId } of gateway.seen)
    if (responseId) expect(responseId).toBe(responseOf(key.split("-")[1]));
  const stored = await Promise.all(runs.map(({ id }) => rig.historyText(id)));
  expect([...stored, first.log(), second.log()].join()).not.toMatch(/secret\d/);
});

test("concurrency counts for each key, and a key that is revoked in mid-answer is fetched anew", async ({ rig }) => {
  const gateway = await keyGateway(rig.sim.url);
  let edition = 1;
  let fetches = 0;
  const apiKey = ({ tags }) => {
    if (tags.tenant === "acme") fetches++;
    return keyOf(tags.tenant, tags.tenant === "bolt" ? edition : 1);
  };
  const model = openai("gpt-5.4", { baseURL: gateway.url, apiKey, concurrency: 1 });
  const output = llmStage("write", { model, prompt: "A letter." });
  const letter = pipeline("letter", { version: "1", input: input(z.null()), output });
  const { open, opened } = gate();
  rig.sim.reply({ text: TEXT, hold: { afterChunks: 2, until: opened } });
  await rig.serve([letter]);
  const start = (tenant: string) => rig.client.start("letter", null, { tags: { tenant } });
  const keys = (kind: string) => gateway.seen.filter((it) => it.kind === kind).map(({ key }) => key);

  const runs = await Promise.all([start("acme"), start("acme")]);
  // Both have asked whose line to join, and one of them has asked for the key to send.
  await expect.poll(() => fetches).toBe(3);
  const bolt = await start("bolt");
  await expect.poll(() => rig.historyText(bolt.id)).toContain("resp_");
  expect(keys("create").sort()).toEqual([keyOf("acme"), keyOf("bolt")]);

  edition = 2;
  gateway.revoked.add(keyOf("bolt"));
  rig.sim.dropConnections();
  await expect.poll(() => keys("read")).toContain(keyOf("bolt", 2));

  // With no history of the text to read, a watcher has it only from the provider.
  const reads = keys("read").filter((key) => key === keyOf("bolt", 2)).length;
  for await (const event of rig.client.get(bolt.id, letter).events()) if (event.kind === "stage:llm-text-delta") break;
  expect(keys("read").filter((key) => key === keyOf("bolt", 2)).length).toBeGreaterThan(reads);

  open();
  for (const run of [...runs, bolt]) expect((await run.result()).output).toBe(TEXT);
  expect(rig.sim.ledger).toHaveLength(3);
  expect(await rig.historyText(bolt.id)).not.toMatch(/secret\d/);
});

test("a rerun reads a paid response with its tenant's key, and a failing vault falls back to nobody's", async ({
  rig,
}) => {
  const gateway = await keyGateway(rig.sim.url);
  const apiKey = async ({ tags }) => (tags.tenant === "acme" ? keyOf("acme") : Promise.reject(new Error("sealed")));
  let isBroken = true;
  const output = llmStage("write", {
    model: [openai("gpt-5.4", { baseURL: gateway.url, apiKey }), openai("gpt-4.1")],
    prompt: "A letter.",
    retry: { initialInterval: 1, maximumAttempts: 4 },
    check() {
      if (isBroken) throw new Error("a bug");
    },
  });
  await rig.serve([pipeline("letter", { version: "1", input: input(z.null()), output })]);
  rig.sim.reply(TEXT);
  const [acme, bolt] = await Promise.all(
    ["acme", "bolt"].map((tenant) => rig.client.start("letter", null, { tags: { tenant } })),
  );
  await expect(bolt.result()).rejects.toMatchObject({ code: "key_unavailable" });
  await expect(acme.result()).rejects.toThrow("a bug");
  isBroken = false;

  expect((await (await acme.rerun()).result()).output).toBe(TEXT);
  expect(rig.sim.ledger).toHaveLength(1);
  expect(new Set(gateway.seen.map(({ kind, key }) => `${kind} ${key}`))).toEqual(
    new Set([`create ${keyOf("acme")}`, `read ${keyOf("acme")}`]),
  );
});

for (const make of [openai, chatCompletions]) {
  test(`${make.name} sends only what its key function gives, and says how that failed`, async ({ rig }) => {
    rig.useSimulatorHere();
    vi.stubEnv("OPENAI_ORG_ID", "org-of-the-worker");
    onTestFinished(() => {
      vi.unstubAllEnvs();
      vi.useRealTimers();
    });
    const ask = (apiKey) => make("gpt-5.4", { apiKey }).respond({ userMessage: "Hi", tags: { tenant: "acme" } });
    for (const nothing of [undefined, null, "", " ", { key: "k" }, "two\nlines"]) {
      await expect(ask(() => nothing)).rejects.toMatchObject({ code: "authentication", billed: false });
    }
    const thrown = await ask(() => Promise.reject(new Error(keyOf("acme")))).catch((error) => error);
    expect(thrown).toMatchObject({ code: "key_unavailable", retryable: true, billed: false });
    expect(thrown.message).not.toContain("secret1");
    await expect(ask(() => Promise.reject(new StageError("No such tenant.")))).rejects.toMatchObject({
      retryable: false,
      message: expect.stringContaining("No such tenant."),
    });
    expect(() => ask(Promise.resolve("key"))).toThrow("text or a function");

    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    const hung = ask(() => new Promise(() => {})).catch((error) => error);
    vi.advanceTimersByTime(10_000);
    vi.useRealTimers();
    expect(await hung).toMatchObject({ retryable: true, message: expect.stringContaining("within 10 s") });
    expect(rig.sim.requests).toEqual([]);

    await ask(async ({ tags }) => keyOf(tags.tenant));
    const [{ request }] = rig.sim.ledger;
    expect(request.headers.authorization).toBe(`Bearer ${keyOf("acme")}`);
    expect(request.headers).not.toHaveProperty("openai-organization");
    expect(JSON.stringify(request.body)).not.toContain("acme");
  });
}
