import { command } from "restage";
import { expect, test } from "vitest";
import { failure, KEY } from "./providers.js";

const ask = { userMessage: "Hello" };
const node = (script, options, ...args) => command([process.execPath, "-e", script, ...args], options);
const echo = node("process.stdin.pipe(process.stdout)");

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test("the prompt goes to stdin whole, and a conversation has its turns labelled", async () => {
  const long = "é😀".repeat(100_000);
  expect((await echo.respond({ userMessage: long })).output).toBe(long);
  expect((await echo.respond({ ...ask, systemPrompt: "Be brief." })).output).toBe("system: Be brief.\n\nuser: Hello");
});

test("arguments reach the program as they are, and it need not read its prompt", async () => {
  const model = node("process.stdout.write(process.argv[1])", {}, "$HOME; *");
  expect((await model.respond({ userMessage: "x".repeat(500_000) })).output).toBe("$HOME; *");
});

test("a failure gives the exit code and the end of stderr, without secrets", async () => {
  const model = node('console.error("bad key", process.env.MY_API_KEY); process.exit(3)', { env: { MY_API_KEY: KEY } });
  const error = await failure(model.respond(ask));
  expect(error.code).toBe("transient");
  expect(error.message).toMatch(/exited with code 3: bad key \[redacted\]$/);
});

test("a missing program, tools and a shell line are refused by name", async () => {
  const error = await failure(command(["restage-no-such-program"]).respond(ask));
  expect(error).toMatchObject({ code: "model_not_found", billed: false, message: expect.stringContaining("ENOENT") });
  expect((await failure(echo.respond({ ...ask, tools: [{ type: "web_search" }] }))).message).toMatch(/tools/);
  expect(() => command("ollama run qwen3")).toThrow(/program and its arguments/);
});

test("a program that writes too much is stopped", async () => {
  const script =
    'console.log(process.pid); process.stdout.on("error", () => {}); setInterval(console.log, 5, "x".repeat(999))';
  const error = await failure(node(script, { maxOutputBytes: 60_000 }).respond(ask));
  expect(error.code).toBe("truncated");
  await expect.poll(() => isRunning(Number.parseInt(error.text, 10))).toBe(false);
});

test("output is streamed while the program runs, and an abort kills it", async () => {
  const stop = new AbortController();
  const model = node("console.log(process.pid); setInterval(() => {}, 1000)");
  const call = model.respond({ ...ask, signal: stop.signal, onTextDelta: (pid) => stop.abort(Number(pid)) });
  await expect(call).rejects.toBeGreaterThan(0);
  await expect.poll(() => isRunning(stop.signal.reason)).toBe(false);
});

test("a variable that only ends in KEY stays in an answer, and is kept out of errors", async () => {
  const env = { PARTITION_KEY: "customer_account_id", MY_API_KEY: KEY };
  const says = node("console.log(process.env.PARTITION_KEY, process.env.MY_API_KEY)", { env });
  expect((await says.respond(ask)).output).toBe("customer_account_id sk-m[redacted]\n");
  const fails = node("console.error(process.env.PARTITION_KEY); process.exit(1)", { env });
  expect((await failure(fails.respond(ask))).message).toMatch(/: \[redacted\]$/);
});
