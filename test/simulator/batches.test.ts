import OpenAI, { toFile } from "openai";
import { expect, test } from "vitest";
import { ask, collect, gate, never, simulatedOpenai } from "./simulated-openai.js";

const line = (input: string, body = {}) => ({
  custom_id: input,
  method: "POST",
  url: "/v1/responses",
  body: { ...ask, input, ...body },
});

/** A simulator that answers "re …", but never a prompt that is "stuck". */
async function setUp() {
  const { sim, openai } = await simulatedOpenai();
  sim.reply(({ user }) => ({ text: `re ${user}`, holdQueued: user === "stuck" ? never : undefined }));
  async function upload(lines: unknown[], options = {}) {
    const text = lines.map((line) => (typeof line === "string" ? line : JSON.stringify(line))).join("\n");
    return openai.files.create({ file: await toFile(Buffer.from(text), "in.jsonl"), purpose: "batch", ...options });
  }
  async function submit(lines: unknown[], options = {}) {
    const input_file_id = (await upload(lines)).id;
    return openai.batches.create({ input_file_id, endpoint: "/v1/responses", completion_window: "24h", ...options });
  }
  async function reaches({ id }: { id: string }, state: object) {
    await expect.poll(() => openai.batches.retrieve(id)).toMatchObject(state);
    return openai.batches.retrieve(id);
  }
  async function read(id: string) {
    const text = await (await openai.files.content(id)).text();
    return JSON.parse(`[${text.trim().replaceAll("\n", ",")}]`);
  }
  const billed = () => sim.ledger.map(({ tier, request }) => `${tier} ${request.user}`).sort();
  return { sim, openai, upload, submit, reaches, read, billed };
}

test("a batch answers every line out of order, and the ledger has the tier of each", async () => {
  const { sim, openai, submit, reaches, read, billed } = await setUp();
  const created = await submit([line("a"), line("b"), line("c")], { metadata: { token: "t" } });
  expect(created).toMatchObject({ status: "validating", model: null, request_counts: { total: 0 } });
  const done = await reaches(created, { status: "completed" });
  expect(done).toMatchObject({ error_file_id: null, metadata: { token: "t" }, request_counts: { completed: 3 } });
  expect(done.usage.output_tokens).toBe(3);

  const output = await read(done.output_file_id);
  expect(output.map(({ custom_id }) => custom_id)).not.toEqual(["a", "b", "c"]);
  for (const { custom_id, response } of output) {
    expect(response).toMatchObject({ status_code: 200, body: { service_tier: "default" } });
    expect(response.body.output[0].content[0].text).toBe(`re ${custom_id}`);
  }
  expect(sim.ledger[0].batch).toEqual({ id: created.id, customId: "a" });
  await openai.responses.create({ ...ask, input: "live", service_tier: "auto" });
  await openai.responses.create({ ...ask, input: "cheap", service_tier: "flex" });
  expect(billed()).toEqual(["batch a", "batch b", "batch c", "default live", "flex cheap"]);
  await expect(openai.batches.cancel(created.id)).rejects.toMatchObject({ status: 409 });
});

test("a refused request is in the error file, unbilled, and Chat Completions can be batched", async () => {
  const { sim, submit, reaches, read, billed } = await setUp();
  sim.next({ httpError: { status: 400, code: "context_length_exceeded" } });
  const url = "/v1/chat/completions";
  const chat = (content) => ({ ...line(content), url, body: { model: "m", messages: [{ role: "user", content }] } });
  const done = await reaches(await submit([chat("long"), chat("b")], { endpoint: url }), { status: "completed" });
  expect(done.request_counts).toEqual({ total: 2, completed: 1, failed: 1 });
  expect(await read(done.error_file_id)).toMatchObject([
    { custom_id: "long", response: { status_code: 400, body: { error: { code: "context_length_exceeded" } } } },
  ]);
  expect((await read(done.output_file_id))[0].response.body.choices[0].message.content).toBe("re b");
  expect(billed()).toEqual(["batch b"]);
});

test.each([
  ["invalid_json_line", "{"],
  ["duplicate_custom_id", line("a")],
  ["invalid_url", { ...line("b"), url: "/v1/embeddings" }],
  ["mismatched_model", line("b", { model: "other" })],
  ["streaming_unsupported", line("b", { stream: true })],
  ["web_search_unsupported", line("b", { tools: [{ type: "web_search" }] })],
  ["invalid_request", line("chosen")],
])("one line fails the whole batch with %s, and nothing is billed", async (code, bad) => {
  const { sim, submit, reaches } = await setUp();
  sim.faults.batch = { invalidLine: ({ input }) => input === "chosen" };
  const failed = await reaches(await submit([line("a"), bad]), { status: "failed" });
  expect(failed).toMatchObject({ output_file_id: null, errors: { data: [{ code, line: 2 }] } });
  expect(sim.ledger).toEqual([]);
});

test("the limits of models, lines and bytes hold", async () => {
  const { sim, upload, submit, reaches } = await setUp();
  sim.faults.batch = { unknownModels: ["new"], maxLines: 1, maxBytes: 500 };
  await reaches(await submit([line("a", { model: "new" })]), { errors: { data: [{ code: "model_not_found" }] } });
  await reaches(await submit([line("a"), line("b")]), { errors: { data: [{ code: "request_limit_exceeded" }] } });
  await expect(upload([line("a".repeat(500))])).rejects.toMatchObject({ status: 413 });
});

test("a batch over the cap of queued tokens is accepted and then fails, until there is room", async () => {
  const { sim, submit, reaches } = await setUp();
  sim.faults.batch = { queuedTokens: 1_500 };
  const long = { instructions: "x".repeat(4_000) };
  await reaches(await submit([line("stuck", long)]), { status: "in_progress" });
  const { errors } = await reaches(await submit([line("a", long)]), { status: "failed" });
  expect(errors.data).toMatchObject([{ code: "token_limit_exceeded", message: expect.stringContaining("1,500") }]);
  await reaches(await submit([line("a", { ...long, model: "other" })]), { status: "completed" });
  sim.batches[0].expire();
  await reaches(await submit([line("a", long)]), { status: "completed" });
});

test("an expiry keeps the finished answers, and bills only them", async () => {
  const { sim, submit, reaches, read, billed } = await setUp();
  const batch = await submit([line("stuck"), line("a")]);
  await reaches(batch, { request_counts: { completed: 1 }, output_file_id: null });
  sim.batches[0].expire();
  const expired = await reaches(batch, { status: "expired" });
  expect(await read(expired.output_file_id)).toMatchObject([{ custom_id: "a" }]);
  expect(await read(expired.error_file_id)).toMatchObject([
    { custom_id: "stuck", response: null, error: { code: "batch_expired" } },
  ]);
  expect(billed()).toEqual(["batch a"]);

  sim.faults.batch = { windowMs: 20 };
  await reaches(await submit([line("stuck")]), { status: "expired" });
});

test.each([false, true])("a slow cancel bills what finishes meanwhile (omitted: %s)", async (omitCancelled) => {
  const { sim, openai, submit, reaches, read, billed } = await setUp();
  const late = gate();
  sim.next({ holdQueued: late.until });
  sim.faults.batch = { cancelLagMs: 300, omitCancelled };
  const batch = await reaches(await submit([line("late"), line("stuck")]), { status: "in_progress" });
  sim.faults.httpError = ({ kind }) => void (kind === "batch-cancel" && setImmediate(late.open));
  expect(await openai.batches.cancel(batch.id)).toMatchObject({ status: "cancelling", output_file_id: null });

  const { output_file_id, error_file_id } = await reaches(batch, { status: "cancelled" });
  expect(await read(output_file_id)).toMatchObject([{ custom_id: "late" }]);
  if (omitCancelled) expect(error_file_id).toBeNull();
  else expect(await read(error_file_id)).toMatchObject([{ custom_id: "stuck", error: { code: "batch_cancelled" } }]);
  expect(billed()).toEqual(["batch late"]);
});

test("a submission whose reply is lost runs all the same, and the list may lag behind it", async () => {
  const { sim, openai, submit, billed } = await setUp();
  sim.faults.batch = { listLagMs: 600_000, submission: () => ({ dropBeforeId: true }) };
  await expect(submit([line("a")], { metadata: { token: "lost" } })).rejects.toThrow(OpenAI.APIConnectionError);
  await expect.poll(billed).toEqual(["batch a"]);
  expect((await openai.batches.list()).data).toEqual([]);

  sim.faults.batch = {};
  for (const token of ["second", "third"]) await submit([line("a")], { metadata: { token } });
  const listed = await collect(openai.batches.list({ limit: 2 }));
  expect(listed.map(({ metadata }) => metadata.token)).toEqual(["third", "second", "lost"]);
  await expect(openai.batches.list({ limit: 101 })).rejects.toMatchObject({ status: 400 });
});

test("files and batches belong to their key, and a deleted file is gone", async () => {
  const { sim, openai, upload, submit } = await setUp();
  const file = await upload([line("a")], { expires_after: { anchor: "created_at", seconds: 3_600 } });
  expect(file.expires_at - file.created_at).toBe(3_600);
  expect((await openai.files.list()).data).toEqual([await openai.files.retrieve(file.id)]);
  const other = openai.withOptions({ apiKey: "another" });
  await expect(other.files.content(file.id)).rejects.toMatchObject({ status: 404 });
  await expect(other.batches.retrieve((await submit([line("a")])).id)).rejects.toMatchObject({ status: 404 });
  expect((await other.batches.list()).data).toEqual([]);

  expect(await openai.files.delete(file.id)).toMatchObject({ deleted: true });
  expect(sim.files.has(file.id)).toBe(false);
  await expect(submit([], { input_file_id: file.id })).rejects.toMatchObject({ status: 400 });
});
