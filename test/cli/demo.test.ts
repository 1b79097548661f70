import { startSimulator } from "restage/testing";
import { expect, test } from "vitest";
import { restage } from "./restage.js";

test("the demo kills its worker and pays once a stage, with none of the user's keys or servers", async () => {
  await using usersProvider = await startSimulator();
  const env = {
    OPENAI_API_KEY: "sk-real",
    OPENAI_BASE_URL: usersProvider.url,
    TEMPORAL_NAMESPACE: "production",
    TEMPORAL_API_KEY: "cloud-key",
  };
  const { exitCode, stdout, stderr, all } = await restage(["demo"], { env });
  expect(all).toMatch(/kill -9 \d+[\s\S]*postmortem: resumed response[\s\S]*Nothing was paid for twice/);
  expect(stdout.match(/^ {2}\w+ +1 response /gm)).toHaveLength(3);
  expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: "" });
  expect(usersProvider.requests).toEqual([]);
});

test("demo --live makes the same check against the user's provider, with the user's key", async () => {
  const reply = ({ schema }) => (schema ? undefined : { text: "word ".repeat(200), chunkDelayMs: 30 });
  await using provider = await startSimulator({ apiKey: "sk-mine", reply });
  const env = { OPENAI_API_KEY: "sk-mine", OPENAI_BASE_URL: provider.url };
  const { exitCode, all } = await restage(["demo", "--live"], { env });
  expect(all).toContain("Nothing was paid for twice");
  expect(exitCode).toBe(0);
  expect(provider.ledger.map(({ model }) => model)).toEqual(Array(3).fill("gpt-5.4-mini"));
});

test("demo --live fails when there was no crash to survive", async () => {
  await using provider = await startSimulator({ reply: ({ schema }) => (schema ? undefined : "Too short.") });
  const env = { OPENAI_API_KEY: "sk-mine", OPENAI_BASE_URL: provider.url };
  const { exitCode, all } = await restage(["demo", "--live"], { env });
  expect(all).toContain("No response was resumed");
  expect(exitCode).toBe(1);
});

test("demo --live without a key says so", async () => {
  expect(await restage(["demo", "--live"])).toMatchObject({
    exitCode: 2,
    stderr: "error: --live needs OPENAI_API_KEY.",
  });
});
