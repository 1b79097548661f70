import { randomUUID } from "node:crypto";
import pg from "pg";
import { openai } from "restage";
import { alignCache, historyBudget, postgresSessions } from "restage/chat";
import type { Run } from "restage/client";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { type Server, startPostgres } from "../chat/servers.js";
import { test } from "../support/rig.js";
import { agent, answered, call, define, holdNextAnswer, lines, sent, serveAgent } from "./agent.js";

const count = (text) => text.length / 4;
const question = (turn) => `Question ${turn} `.padEnd(200, ".");
const workflowOf = (rig, session) => rig.client.temporal.workflow.getHandle(`restage:session/agent/${session.id}`);
const sharesPrefix = (before, after) => JSON.stringify(after.slice(0, before.length)) === JSON.stringify(before);

test("a turn is given only what follows the cut, which is summed up once, so the prefix holds", async ({ rig }) => {
  const stages = [historyBudget({ tokens: 400, count, summarise: openai("gpt-5.4-nano") }), alignCache()];
  const { session } = await serveAgent(rig, { system: "Be brief.", stages, tools: [define("look", () => "Seen.")] });
  let isDown = true;
  const summaries = () => rig.sim.ledger.filter(({ model }) => model === "gpt-5.4-nano");
  rig.sim.reply(({ model, round }) => {
    if (model !== "gpt-5.4-nano") return round === 1 ? { toolCalls: [call("look")] } : "Yes.";
    if (!isDown) return `Summary ${summaries().length}.`;
    isDown = false;
    return { httpError: { status: 400 } };
  });
  let last: Run;
  for (let turn = 0; turn < 16; turn++) {
    last = await session.send(question(turn));
    await last.result();
  }

  const prompts = rig.sim.ledger.filter(({ model, request }) => model === "gpt-5.4" && request.round === 1).map(sent);
  const breaks = prompts.slice(1).filter((prompt, turn) => !sharesPrefix(prompts[turn], prompt));
  // The turn whose summary failed has a prefix of its own.
  expect(summaries().length).toBeGreaterThan(1);
  expect(breaks).toHaveLength(summaries().length + 1);
  expect(prompts.at(-1)[1]).toContain(`Summary ${summaries().length - 1}.`);
  expect(summaries()[1].request.user).toContain("Summary 0.");
  // Each question is either summed up, once, or still sent.
  const read = [...summaries().map(({ request }) => request.user), ...prompts.at(-1)].join("\n");
  expect(read.match(/Question \d+/g)).toEqual(prompts.map((_, turn) => `Question ${turn}`));
  expect(await rig.historyText(last.id)).not.toContain("Question 1 ");
  expect(await session.messages()).toHaveLength(16 * 4);
});

test("a session continues as new in the middle of a turn, and loses nothing", async ({ rig }) => {
  const { session } = await serveAgent(rig);
  const held = holdNextAnswer(rig);
  const first = await session.send("one", { id: "one" });
  await held.reached();
  const second = await session.send("two");
  const workflow = workflowOf(rig, session);
  const { runId } = await workflow.describe();
  // These are refused, and only make the history large.
  const text = "x".repeat(1_400_000);
  while ((await workflow.describe()).runId === runId) {
    await expect(session.send(text, { ifBusy: "reject" })).rejects.toMatchObject({ code: "session_busy" });
  }

  await session.stop();
  await answered(second);
  expect(lines(await session.messages())).toEqual([
    "user: one",
    "assistant: w0 w1 w2 ",
    "user: two",
    "assistant: Re: two",
  ]);
  expect((await session.send("one", { id: "one" })).id).toBe(first.id);
  expect(rig.sim.ledger).toHaveLength(2);
});

test("Temporal alone holds over a megabyte, and then refuses and drops nothing", async ({ rig }) => {
  const { session } = await serveAgent(rig, { tools: [define("look", () => "Seen.")] });
  const text = (turn) => `${turn}`.padEnd(290_000, " é");
  for (const turn of [0, 1]) await answered(session.send(text(turn)));
  rig.sim.next({ toolCalls: [call("look")] });
  await answered(session.send(text(2)));
  await expect(session.send(text(3))).rejects.toMatchObject({ code: "session_full" });
  const questions = (await session.messages()).filter(({ role }) => role === "user");
  expect(questions.map(({ content }) => content)).toEqual([0, 1, 2].map(text));
});

describe("in PostgreSQL", () => {
  let server: Server;
  let pool: pg.Pool;
  beforeAll(async () => {
    server = await startPostgres();
    pool = new pg.Pool({ connectionString: server.url });
    // The server may stop before the pool's last sockets have closed.
    pool.on("error", () => {});
  }, 300_000);
  afterAll(async () => {
    await pool?.end();
    await server?.stop();
  });
  const rowsOf = async ({ id }) =>
    (await pool.query("SELECT message_id FROM restage_turns WHERE session = $1", [`agent/${id}`])).rowCount;

  test("a session outgrows Temporal, outlives its workflow, and is removed by a delete", async ({ rig }) => {
    const tags = { tenant: "acme" };
    const { pipeline, session } = await serveAgent(rig, { store: postgresSessions({ pool }) }, { tags });
    const texts = [0, 1, 2, 3, 4].map((turn) => `${turn} \u0000 '"\\ 🙂`.padEnd(450_000, "."));
    const runs = [];
    for (const [turn, text] of texts.entries()) {
      runs.push(await session.send(text, { id: `m${turn}` }));
      await runs[turn].result();
    }
    const questions = async () => (await session.turns()).map(({ messages }) => messages[0].content);
    expect(await questions()).toEqual(texts);
    expect(sent(rig.sim.ledger[4])[0]).toMatch(/left out/);
    expect((await session.send(texts[0], { id: "m0" })).id).toBe(runs[0].id);
    await expect(rig.client.session("agent", session.id).messages()).rejects.toThrow(/in its pipeline's store/);

    await expect.poll(() => rowsOf(session)).toBe(5);
    await workflowOf(rig, session).terminate();
    expect(await questions()).toEqual(texts);
    const rival = rig.client.session(pipeline, session.id, { tags: {} });
    for (const method of ["messages", "delete"]) await expect(rival[method]()).rejects.toThrow(/other tags/);
    await expect(rival.send("Mine")).rejects.toThrow(/other tags/);
    await answered(session.send("Still there?"));
    expect(sent(rig.sim.ledger[5]).at(-3)).toBe(`user: ${texts[4]}`);

    await session.delete();
    expect([await rowsOf(session), await session.messages()]).toEqual([0, []]);
  });

  test("a store that is added or fails loses no turn", async ({ rig }) => {
    const { worker } = await serveAgent(rig);
    const id = randomUUID();
    await answered(rig.client.session("agent", id).send("Before"));
    await worker.stop();
    let isDown = false;
    const query = (...args) => (isDown ? Promise.reject(new Error("no connection")) : pool.query(...args));
    const pipeline = agent({ version: "2", store: postgresSessions({ pool: { query } }) });
    await rig.serve([pipeline]);
    const session = rig.client.session(pipeline, id);

    const held = holdNextAnswer(rig);
    const run = await session.send("During");
    await held.reached();
    isDown = true;
    held.release();
    await run.result();
    for (const attempt of [() => session.send("Refused"), () => session.delete()]) {
      await expect(attempt()).rejects.toMatchObject({ code: "store_unavailable", message: /no connection/ });
    }
    isDown = false;
    await answered(session.send("After"));
    await expect.poll(() => rowsOf(session)).toBe(3);
    expect((await session.turns()).map(({ messages }) => messages[0].content)).toEqual(["Before", "During", "After"]);
  });
});
