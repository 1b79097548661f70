import { createTestEnvironment, startSimulator } from "restage/testing";
import { afterEach, expect, test, vi } from "vitest";
import { triage } from "../../examples/triage.js";

const ticket = { customer: "c1", text: "I was charged twice." };

afterEach(() => vi.unstubAllEnvs());

test("a pipeline runs on the simulator whatever the environment says, which is as it was afterwards", async () => {
  await using realProvider = await startSimulator();
  vi.stubEnv("OPENAI_API_KEY", "sk-real");
  vi.stubEnv("OPENAI_BASE_URL", realProvider.url);
  vi.stubEnv("TEMPORAL_NAMESPACE", "production");
  vi.stubEnv("TEMPORAL_API_KEY", "cloud-key");

  await using env = await createTestEnvironment({ pipelines: [triage] });
  env.simulator.next({ json: { team: "billing", urgent: true } }, "We will refund you.");
  const { output } = await (await env.client.start(triage, ticket)).result();

  expect(output).toEqual({ classify: { team: "billing", urgent: true }, reply: "We will refund you." });
  expect(JSON.stringify(env.simulator.ledger)).not.toContain("sk-real");
  expect(realProvider.requests).toEqual([]);
  await expect(createTestEnvironment({ pipelines: [triage] })).rejects.toThrow("already open");

  await env.close();
  expect(process.env).toMatchObject({ OPENAI_API_KEY: "sk-real", OPENAI_BASE_URL: realProvider.url });
});

test("restartWorker in the middle of an answer costs no second response", async () => {
  let release = () => {};
  const until = new Promise((resolve) => {
    release = resolve;
  });
  const hold = { afterChunks: 2, until };
  const reply = ({ schema }) => (schema ? undefined : { text: "One two three four.", hold });
  await using env = await createTestEnvironment({ pipelines: [triage], simulator: { reply, apiKey: "only-this" } });

  const run = await env.client.start(triage, ticket);
  for await (const { kind, stageId } of run.events()) {
    if (kind === "stage:llm-response-created" && stageId === "reply") await env.restartWorker();
    if (kind === "stage:llm-resumed") release();
  }
  expect((await run.result()).output.reply).toBe("One two three four.");
  expect(env.simulator.ledger).toHaveLength(2);
});

test("an environment that cannot start leaves nothing behind", async () => {
  const before = process.env.OPENAI_BASE_URL;
  await expect(createTestEnvironment({ pipelines: [triage, { not: "a pipeline" }] })).rejects.toThrow(/pipeline/);
  expect(process.env.OPENAI_BASE_URL).toBe(before);
  await (await createTestEnvironment({ pipelines: [triage] })).close();
});
