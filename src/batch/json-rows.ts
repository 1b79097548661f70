import type { JsonSchema } from "../models/strict-schema/shape.js";
import { parseJson } from "./cells.js";
import { readJsonArray, SeveralArrays } from "./json-array.js";
import { NOT_UTF8, readLineParts, readLines, type TextFile } from "./lines.js";
import type { Row } from "./row.js";

/** How to read a `.json` file, which is one array or else JSON lines. Throws for a broken array, before any row runs. */
export async function jsonReader(file: TextFile, inputSchema: JsonSchema): Promise<() => AsyncGenerator<Row>> {
  const asLines = (): AsyncGenerator<Row> => jsonLines(file);
  const first = await firstCharacter(file);
  if (first && "/#`".includes(first)) {
    throw new Error(`${file.path} begins with a comment or a code fence, which JSON does not allow. Remove it.`);
  }
  if (first !== "[") return asLines;
  let holdsArrays = false;
  let lastLine = 1;
  try {
    for await (const row of readJsonArray(file)) {
      holdsArrays ||= "input" in row && Array.isArray(row.input);
      lastLine = row.line;
    }
  } catch (error) {
    if (error instanceof SeveralArrays) return asLines;
    throw error;
  }
  // The single line `[1, 2]` is one row if the pipeline takes a list.
  return inputSchema.type === "array" && !holdsArrays && lastLine === 1 ? asLines : () => readJsonArray(file);
}

async function firstCharacter(file: TextFile): Promise<string | undefined> {
  for await (const { latin1 } of readLineParts(file)) {
    // A byte order mark counts as white space.
    const [character] = Buffer.from(latin1, "latin1").toString().trim();
    if (character) return character;
  }
  return undefined;
}

export async function* jsonLines(file: TextFile): AsyncGenerator<Row> {
  let row = 0;
  for await (const { number: line, text, isUtf8 } of readLines(file)) {
    const json = text.trim();
    if (row === 0 && json === "[")
      throw new Error(`${file.path} is one JSON array. Give it a name that ends in .json.`);
    if (row === 0 && json === "{") {
      throw new Error(
        `${file.path} begins with an object of several lines. Make it an array, or put each row on one line.`,
      );
    }
    if (!json) continue;
    const parsed = parseJson(json);
    const content = "value" in parsed ? { input: parsed.value } : { problem: `the line ${parsed.problem}` };
    yield { row: ++row, line, ...(isUtf8 ? content : NOT_UTF8) };
  }
}
