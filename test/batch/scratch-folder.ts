import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** A folder that lasts as long as the current test. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "restage-batch-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const path = (name = "") => join(folder, name);
  const read = (name) => readFileSync(path(name), "utf8");
  return {
    path,
    read,
    write(name, content) {
      writeFileSync(path(name), content);
      return path(name);
    },
    /** The whole lines of a JSONL file. */
    lines: (name) =>
      read(name)
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}
