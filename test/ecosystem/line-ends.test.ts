import { cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { project } from "../cli/restage.js";

const ROOT = resolve(import.meta.dirname, "../..");
const FOLDERS = ["docker", ".ci", "test/histories"];
/** Git would take these for text, unlike the compressed files that are saved today. */
const SAVED_AS_TEXT = {
  "test/histories/format-0/runs.json": "{\n}\n",
  "test/histories/format-0/payloads/a": "one\r\ntwo\r\n",
};

test("a checkout that asks for CRLF leaves scripts, saved histories and payloads byte for byte", async () => {
  // The repository is a new one, as the tests also run in copies that have none.
  const { cwd } = project(SAVED_AS_TEXT);
  rmSync(join(cwd, "node_modules"), { recursive: true });
  for (const path of [...FOLDERS, ".gitattributes"].filter((path) => existsSync(join(ROOT, path)))) {
    cpSync(join(ROOT, path), join(cwd, path), { recursive: true });
  }
  const git = execa({ cwd, lines: true });
  await git`git init`;
  await git`git -c core.autocrlf=true -c core.safecrlf=false add ${FOLDERS}`;
  await git`git -c core.autocrlf=true checkout-index --all --prefix=checkout/`;

  const { stdout: files } = await git`git ls-files`;
  expect(files).toContain(".ci/run");
  const isIntact = (file: string) => readFileSync(join(cwd, file)).equals(readFileSync(join(cwd, "checkout", file)));
  expect(files.filter((file) => !isIntact(file))).toEqual([]);
});
