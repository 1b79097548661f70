import { startSimulator } from "restage/testing";
import { expect, test } from "vitest";
import { brokenPromises, crashFindings } from "../../src/cli/demo/verdict.js";
import { restage } from "./restage.js";

// A demo mostly waits for an answer and for a dead worker to be noticed, so they run side by side.
test.concurrent("the demo kills its worker and pays once a stage, with none of the user's keys or servers", async () => {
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

/** A provider that behaves as Restage assumes. */
function asAssumed({ system, user, tools, toolResults, schema }) {
  if (toolResults.length > 0) return `It was ${toolResults[0].output}.`;
  if (tools.length > 0) return { reasoning: ["Find the time.", "Then ask."] };
  if (system.includes("ticket")) {
    const reference = /must be (INC-\d+)/.exec(user)?.[1] ?? "T-1";
    return { json: { reference, due: "2027-01-08", owner: null, labels: { entries: [] } } };
  }
  return schema ? undefined : { text: "word ".repeat(200), chunkDelayMs: 30 };
}

function linesOf(output, outcome) {
  return output.split("\n").filter((line) => line.startsWith(`  ${outcome} `));
}

test.concurrent("demo --live confirms each assumption against the user's provider, with the user's key", async () => {
  await using provider = await startSimulator({ apiKey: "sk-mine", reply: asAssumed });
  const env = { OPENAI_API_KEY: "sk-mine", OPENAI_BASE_URL: provider.url };
  const { exitCode, all } = await restage(["demo", "--live"], { env });
  expect(all).toContain("Nothing was paid for twice");
  expect(linesOf(all, "confirmed"), all).toHaveLength(10);
  expect(exitCode).toBe(0);
  expect(provider.ledger.map(({ model }) => model)).toEqual(Array(8).fill("gpt-5.4-mini"));
  for (const { request } of provider.ledger) expect(request.body.max_output_tokens).toBeLessThanOrEqual(4000);
});

test.concurrent("demo --live fails, and names what is false and what it had no occasion to check", async () => {
  const reply = (request) => {
    if (request.tools.length > 0 && request.round === 1) return { reasoning: "" };
    if (request.user.includes("runbook")) return { text: "word ".repeat(20), chunkDelayMs: 30 };
    return request.toolResults.length > 0 ? "I cannot say." : asAssumed(request);
  };
  await using provider = await startSimulator({ reply });
  Object.assign(provider.faults, { summary: "refuse", cancelLagMs: 60_000 });
  const env = { OPENAI_API_KEY: "sk-mine", OPENAI_BASE_URL: provider.url };
  const { exitCode, all } = await restage(["demo", "--live"], { env });
  expect(all).toContain("Nothing was paid for twice");
  expect(linesOf(all, "FALSE"), all).toEqual([
    expect.stringContaining("the answer lacks the result"),
    expect.stringMatching(/Cancelling stops.*completed/),
  ]);
  expect(linesOf(all, "not checked")).toEqual([
    expect.stringContaining("verified organisations"),
    expect.stringContaining("no reasoning was counted"),
  ]);
  expect(exitCode).toBe(1);
});

test.concurrent("demo --live without a key says so", async () => {
  expect(await restage(["demo", "--live"])).toMatchObject({
    exitCode: 2,
    stderr: "error: --live needs OPENAI_API_KEY.",
  });
});

test("an answer that beat the kill breaks the demo's promise, and confirms nothing", () => {
  const view = new Map([["reply", { attempts: [{ resumes: 0, text: "Short." }] }]]);
  const evidence = { view, stageId: "reply", result: "Short.", providerText: "Short.", responses: new Map() };
  expect(brokenPromises(evidence)).toEqual([expect.stringContaining("No response was resumed")]);
  expect(crashFindings(evidence).map(({ outcome }) => outcome)).toEqual(["not checked", "not checked"]);
});
