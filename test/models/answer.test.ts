import { expect, test, vi } from "vitest";
import { z } from "zod";
import { validateAnswer } from "../../src/models/answer.js";

test("an answer is taken as a value or as JSON text, and is transformed once", async () => {
  const tenfold = vi.fn((n: number) => n * 10);
  const schema = z.object({ n: z.number().transform(tenfold) });
  const raw = { n: 2 };
  for (const response of [{ output: raw }, { output: '{"n":2}' }, { output: { n: 20 }, rawOutput: raw }]) {
    expect(await validateAnswer(schema, response)).toEqual({ ok: true, raw, value: { n: 20 } });
  }
  expect(tenfold).toHaveBeenCalledTimes(2);
});

test("text that is not JSON goes to the schema as it is", async () => {
  const team = z.enum(["billing"]);
  expect(await validateAnswer(team, { output: "billing" })).toMatchObject({ ok: true, value: "billing" });
  expect(await validateAnswer(team, { output: "sales" })).toEqual({
    ok: false,
    raw: "sales",
    error: 'expected "billing", got "sales"',
  });
});

test("without a schema, only text is an answer", async () => {
  expect(await validateAnswer(undefined, { output: "7" })).toEqual({ ok: true, raw: "7", value: "7" });
  await expect(validateAnswer(undefined, { output: 7 })).rejects.toMatchObject({ code: "no_answer" });
});
