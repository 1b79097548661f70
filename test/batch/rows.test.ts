import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { readLines } from "../../src/batch/lines.js";
import { openRows } from "../../src/batch/rows.js";
import { scratchFolder } from "./scratch-folder.js";

const order = z.object({ customerId: z.string(), amount: z.number() });

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

async function read(content, { schema = order, name = "rows.csv", folder = scratchFolder(), ...options } = {}) {
  const file = await openRows(folder.write(name, content), z.toJSONSchema(schema, { io: "input" }), options);
  return collect(file.read());
}

const inputs = async (...args) => (await read(...args)).map((row) => row.input ?? `line ${row.line}`);
const two = [
  { customerId: "Zoë €", amount: 1.5 },
  { customerId: "007", amount: 2 },
];

describe("a rows file", () => {
  it.each([
    ["a BOM, CRLF and blank rows", "\ufeffcustomerId,amount\r\n\r\nZoë €,1.5\r\n,\r\n007,2"],
    ["semicolons and decimal commas", "Customer ID;AMOUNT\nZoë €;1,5\n007;2\n"],
    ["a title, another order and an extra column", "sep=,\nOrders,,\namount,note,customer_id\n1.5,x,Zoë €\n2,y,007\n"],
    ["spaces after the commas", 'amount, customerId\n1.5, "Zoë €"\n2, 007\n'],
    ["CR line ends and a repeated header", "customerId,amount\rZoë €,1.5\rcustomerId,amount\r007,2\r"],
    ["tabs in UTF-16", Buffer.from("\ufeffcustomerId\tamount\r\nZoë €\t1.5\r\n007\t2\r\n", "utf16le")],
  ])("is read with %s", async (_name, content) => {
    expect(await inputs(content)).toEqual(two);
  });

  it("is never read in the wrong encoding", async () => {
    const content = Buffer.from("customerId,amount\nZo\xeb \x80,1.5\n007,2\n", "latin1");
    expect(await read(content)).toMatchObject([{ remedy: "name-encoding" }, { input: two[1] }]);
    expect(await inputs(content, { encoding: "windows-1252" })).toEqual(two);
  });

  it("loses only the bad line, whatever is wrong with it", async () => {
    const content = 'customerId,amount\n"open,1\n5" pipe,2\n"two\nlines",3\na,4,extra\nshort\n"open again,5\nz,6';
    expect(await inputs(content)).toEqual([
      "line 2",
      { customerId: '5" pipe', amount: 2 },
      { customerId: "two\nlines", amount: 3 },
      "line 6",
      "line 7",
      "line 8",
      { customerId: "z", amount: 6 },
    ]);
  });

  it("may be JSONL, where a number too long to hold is refused", async () => {
    const content = '\ufeff{"a":"x\u2028y"}\r\n\r\n{"a":\r\n{"id":12345678901234567890}\r\n"text"';
    expect(await inputs(content, { name: "rows.jsonl" })).toEqual([{ a: "x\u2028y" }, "line 3", "line 4", "text"]);
  });

  it.each([
    ["customerId,total\na,1", {}, /names "amount". Line 1 has "customerId", "total"/],
    ["customerId,amount,Amount\na,1,2", {}, /two columns stand for "amount"/],
    ["text\na", { schema: z.string() }, /JSONL/],
    ["[\n{}\n]", { name: "rows.jsonl" }, /one JSON array.*ends in \.json/],
    ['{\n"rows": []\n}', { name: "rows.json" }, /Make it an array/],
    ['[\n{"a":1},\n{a:2}\n]', { name: "rows.json" }, /line 3: this is not JSON \(Unexpected "a"\)/],
    ["[\n1,\n]", { name: "rows.json" }, /line 3: this is not JSON \(Unexpected RIGHT_BRACKET/],
    ["// orders\n[\n1\n]", { name: "rows.json" }, /begins with a comment/],
    ["[\n1\n]\n[2]", { name: "rows.json" }, /line 4: .*more after the array/],
    ['[{"a":1},{"a"', { name: "rows.json" }, /cut short/],
    ["PK", { name: "rows.xlsx" }, /\.csv/],
  ])("is refused whole when no row could be read: %#", async (content, options, message) => {
    await expect(read(content, options)).rejects.toThrow(message);
  });

  it("gives back any text that was quoted into it", async () => {
    const folder = scratchFolder();
    const cell = fc.string({ unit: fc.constantFrom('"', ",", ";", "\n", "\r", " ", "é", "🙂", "a") });
    const schema = z.object({ n: z.int(), text: z.string() });
    await fc.assert(
      fc.property(
        fc.array(cell),
        fc.constantFrom(",", ";", "\t"),
        fc.constantFrom("\n", "\r\n"),
        async (texts, mark, end) => {
          const content = [
            `n${mark}text`,
            ...texts.map((text, n) => `${n}${mark}"${text.replaceAll('"', '""')}"`),
          ].join(end);
          expect(await inputs(content, { schema, folder })).toEqual(texts.map((text, n) => ({ n, text })));
        },
      ),
      { seed: 1, numRuns: 200 },
    );
  });

  it("is split into the same lines wherever a read ends", async () => {
    const folder = scratchFolder();
    for (let length = 16_376; length < 16_386; length++) {
      const texts = [`${"a".repeat(length)}é\r\n`, "b\r", "c\n", "d"];
      const lines = await collect(readLines({ path: folder.write("lines", texts.join("")) }));
      expect(lines.map((line) => line.text)).toEqual(texts);
      expect(lines[3].offset).toBe(length + 8);
    }
  });
});

describe("a .json file", () => {
  const json = { name: "rows.json" };

  it("gives each item of its array with its line, and refuses a number too long to hold", async () => {
    const content = '\ufeff[\r\n  {\r\n "a": [1]},\r\n\r\n{"id": 12345678901234567890}, null,\r7\n]\n';
    expect(await read(Buffer.from(content, "utf16le"), json)).toEqual([
      { row: 1, line: 2, input: { a: [1] } },
      { row: 2, line: 5, problem: expect.stringContaining("too large") },
      { row: 3, line: 5, input: null },
      { row: 4, line: 6, input: 7 },
    ]);
  });

  it("loses only the item that is in another encoding", async () => {
    const content = Buffer.from('["Zo\xeb","b"]', "latin1");
    expect(await read(content, json)).toMatchObject([{ remedy: "name-encoding" }, { input: "b" }]);
    expect(await inputs(content, { ...json, encoding: "windows-1252" })).toEqual(["Zoë", "b"]);
  });

  it("gives what JSON.parse gives, wherever a read ends", async () => {
    const folder = scratchFolder();
    const text = fc.oneof(
      fc.string({ unit: "binary" }),
      fc.constantFrom("\ufeffa", "\ud800", "\udc00\u0001\\", "__proto__"),
    );
    const inAscii = (json) =>
      json.replace(/[^\n -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
    const { item } = fc.letrec((tie) => ({
      item: fc.oneof({ maxDepth: 2 }, text, fc.integer(), fc.array(tie("item")), fc.dictionary(text, tie("item"))),
    }));
    await fc.assert(
      fc.property(fc.array(item), fc.nat(40), fc.nat(2), async (items, before, indent) => {
        const content =
          " ".repeat(16_384 - before) + (indent === 1 ? inAscii : String)(JSON.stringify(items, null, indent));
        const rows = await read(content, { ...json, folder });
        expect(JSON.stringify(rows.map((row) => row.input))).toBe(JSON.stringify(items));
      }),
      { seed: 1, numRuns: 150 },
    );
  });

  it.each([
    ['{"a":1}\n{"a":2}', [{ a: 1 }, { a: 2 }]],
    ["[1]\n[2]\n", [[1], [2]]],
    ["[1,2]\n", [[1, 2]]],
    ["[[1],[2]]", [[1], [2]]],
  ])("may still hold JSON lines, even of lists: %j", async (content, rows) => {
    expect(await inputs(content, { ...json, schema: z.array(z.int()) })).toEqual(rows);
  });
});

describe("a column", () => {
  const column = async (field, cells, options = {}) => {
    const content = ["id,field", ...cells.map((cell) => `1,"${cell}"`)].join("\n");
    const rows = await read(content, { schema: z.object({ id: z.int(), field }), ...options });
    return rows.map((row) => row.input?.field ?? row.problem);
  };

  it.each([
    [["1/2/2024", "31/12/2024", "3/4/2024"], ["2024-02-01", "2024-12-31", "2024-04-03"], z.iso.date()],
    [["1/2/2024", "2024-12-31", "12/31/2024"], ["2024-01-02", "2024-12-31", "2024-12-31"], z.iso.date()],
    [["1.2.2024", "12.31.2024"], ["2024-01-02", "2024-12-31"], z.iso.date()],
    [["1,234", "1.234", "0,5"], [1.234, 1234, 0.5], z.number()],
    [["1,234", "2.5"], [1234, 2.5], z.number()],
    [["1,234", "1,000,000"], [1234, 1_000_000], z.int()],
  ])("is settled for every row by one: %j", async (cells, values, field) => {
    expect(await column(field, cells)).toEqual(values);
  });

  it.each([
    [["1/2/2024", "5/5/2024", "31 Dec 2024", "2024-12-31", "31/2/2024"], z.iso.date()],
    [["1,234", "7", "1,5"], z.int()],
  ])("is not settled by cells that show nothing, or are wrong: %j", async (cells, field) => {
    expect((await column(field, cells))[0]).toMatch(/could be/);
  });

  it("says nothing about its neighbour, and learns nothing from a row whose cells have slipped", async () => {
    const schema = z.object({ a: z.number(), b: z.number() });
    expect(await read("a;b\n1,5;1,234\n1;2,5;3", { schema })).toMatchObject([{ remedy: "name-decimal" }, { line: 3 }]);
  });

  it("that contradicts itself refuses what could be read both ways, and names both lines", async () => {
    expect(await column(z.iso.date(), ["1/2/2024", "31/12/2024", "12/31/2024"])).toEqual([
      '"1/2/2024" could be 2024-02-01 or 2024-01-02: the column has the day first in "31/12/2024" on line 3 and the month first in "12/31/2024" on line 4.',
      "2024-12-31",
      "2024-12-31",
    ]);
    expect(await column(z.number(), ["1.234", "1,5", "2.5"])).toEqual([
      expect.stringMatching(/line 4.*line 3/),
      1.5,
      2.5,
    ]);
  });

  it("gives way to an option", async () => {
    expect(await column(z.number(), ["1,234", "1,5"], { decimal: "." })).toEqual([1234, '"1,5" is not a plain number']);
  });
});

describe("a cell", () => {
  const cell = async (field, text, options) =>
    (await read(`id;Field\n1;${text}`, { schema: z.object({ id: z.int(), field }), ...options }))[0];

  it.each(
    [
      [z.string(), " 007 ", " 007 "],
      [z.string(), "", ""],
      [z.string().default("x"), "", undefined],
      [z.number().nullable(), "", null],
      [z.number(), "1.234,5", 1234.5],
      [z.number(), "1,234.5", 1234.5],
      [z.number(), "0,125", 0.125],
      [z.number(), "(20.25)", -20.25],
      [z.int(), "1\u00a0200", 1200],
      [z.number(), "1,234", 1.234, { decimal: "," }],
      [z.boolean(), "FALSE", false],
      [z.enum(["billing", "tech"]), " Tech", "tech"],
      [z.union([z.number(), z.literal("n/a")]), "N/A", "n/a"],
      [z.array(z.int()), "[1,2]", [1, 2]],
      [z.iso.date(), "12/31/2024", "2024-12-31"],
      [z.iso.date(), "1.2.2024", "2024-02-01"],
      [z.iso.date(), "Dec 31, 2024", "2024-12-31"],
      [z.iso.date(), "1/2/2024", "2024-01-02", { dateOrder: "mdy" }],
    ].map(([field, text, value, options]) => ({ field, text, value, options })),
  )("$text becomes $value", async ({ field, text, value, options }) => {
    expect((await cell(field, text, options)).input).toEqual({ id: 1, field: value });
  });

  it.each([
    ["1,234", z.number(), /could be 1234 or 1.234/, "name-decimal"],
    ["1.234", z.number(), /could be 1.234 or 1234/, "name-decimal"],
    ["1/2/2024", z.iso.date(), /could be/, "name-date-order"],
    ["30/2/2024", z.iso.date(), /not a date/],
    ["15%", z.number(), /not a plain number/],
    ["0x10", z.number(), /not a plain number/],
    ["", z.number(), /is empty/],
    ["9007199254740993", z.int(), /too large/],
    ["maybe", z.boolean(), /not true or false/],
  ])("%j fails its row and names its column", async (text, field, message, remedy = undefined) => {
    expect(await cell(field, text)).toEqual({
      row: 1,
      line: 2,
      column: "Field",
      problem: expect.stringMatching(message),
      remedy,
    });
  });
});
