import { chmodSync, readdirSync, rmSync, statSync } from "node:fs";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { rowKeys } from "../../src/batch/result-line.js";
import { ResultsFile } from "../../src/batch/results-file.js";
import { scratchFolder } from "./scratch-folder.js";

/** Does what one command does to the file, with results arriving in reverse. Returns the inputs that it paid for. */
async function command(folder, inputs, { crash = false } = {}) {
  const file = await ResultsFile.open(folder.path("out"), "p");
  const keyOf = rowKeys();
  const unpaid = inputs
    .map((input, index) => ({ input, row: index + 1, line: index + 2, key: keyOf(input) }))
    .filter((row) => file.claim(row, row.key)?.status !== "completed");
  for (const row of unpaid.toReversed()) file.record(row, row.key, { status: "completed", output: row.input });
  if (!crash) await file.finish();
  return unpaid.map((row) => row.input);
}

it("pays once for each row, however the rows are edited and the commands end", async () => {
  const rows = fc.array(fc.constantFrom("a", "b", "é\n", "long".repeat(500)), { maxLength: 6 });
  await fc.assert(
    fc.property(fc.array(fc.tuple(rows, fc.boolean()), { maxLength: 5 }), async (commands) => {
      const folder = scratchFolder();
      const paid = [];
      const count = (list, input) => list.filter((other) => other === input).length;
      for (const [inputs, crash] of commands) {
        paid.push(...(await command(folder, inputs, { crash })));
        if (!crash)
          expect(folder.lines("out").map(({ row, output }) => [row, output])).toEqual(
            inputs.map((input, i) => [i + 1, input]),
          );
      }
      for (const input of paid)
        expect(count(paid, input)).toBe(Math.max(...commands.map(([inputs]) => count(inputs, input))));
    }),
    { seed: 1, numRuns: 60 },
  );
});

it("survives a last line that is cut at any point", async () => {
  const folder = scratchFolder();
  await command(folder, ["a", "b"]);
  const whole = folder.read("out");
  for (let end = whole.indexOf("\n") + 1; end < whole.length - 1; end += 7) {
    folder.write("out", whole.slice(0, end));
    expect(await command(folder, ["a", "b"])).toEqual(["b"]);
    expect(folder.read("out")).toBe(whole);
  }
  expect(readdirSync(folder.path())).toEqual(["out"]);
});

const FORMAT_1 =
  '{"format":1,"batch":"0a1b2c3d4e5f","pipeline":"p","row":1,"line":2,"digest":"eeb5b19b5bc1aec92728e04c31f9cb72","copy":1,"version":"1","runId":"r","status":"completed","output":"kept","usage":{"input":1,"output":2}}\n';

it("reads format 1 for good", async () => {
  const folder = scratchFolder();
  folder.write("out", FORMAT_1);
  expect(await command(folder, [{ b: [1.5], a: "é" }])).toEqual([]);
  expect(folder.read("out")).toBe(FORMAT_1);
});

it.each([
  ["my notes", /not a result/],
  ['{"text":"a row"}\n', /not a result/],
  [`${FORMAT_1}my notes\n${FORMAT_1}`, /Line 2 .* not a result/],
  [FORMAT_1.replace('"p"', '"other"'), /pipeline "other"/],
  [FORMAT_1.replace('"format":1', '"format":2'), /newer Restage/],
])("leaves a file that is not its own untouched: %#", async (content, message) => {
  const folder = scratchFolder();
  folder.write("out", content);
  await expect(command(folder, ["a"])).rejects.toThrow(message);
  expect(folder.read("out")).toBe(content);
});

it("keeps its batch id before it has a result, and loses it when deleted", async () => {
  const path = scratchFolder().path("out");
  const { batch } = await ResultsFile.open(path, "p");
  expect((await ResultsFile.open(path, "p")).batch).toBe(batch);
  rmSync(path);
  expect((await ResultsFile.open(path, "p")).batch).not.toBe(batch);
});

it("stays private if it was", async () => {
  const folder = scratchFolder();
  chmodSync(folder.write("out", ""), 0o600);
  await command(folder, ["a"]);
  expect(statSync(folder.path("out")).mode & 0o777).toBe(0o600);
});

it("finds every row of a file that outgrows its first tables", async () => {
  const folder = scratchFolder();
  const inputs = Array.from({ length: 3_000 }, (_, index) => index);
  await command(folder, inputs);
  expect(await command(folder, [-1, ...inputs])).toEqual([-1]);
  expect(folder.lines("out").map((line) => line.output)).toEqual([-1, ...inputs]);
});
