import { copyFileSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { execa, execaNode } from "execa";

/** Release 0.1.0. */
const COMMIT = "c87a0a8";
const ROOT = resolve(import.meta.dirname, "../..");
const CACHE = join(ROOT, "node_modules/.cache");

async function build(folder: string) {
  const archive = await execa("git", ["archive", COMMIT], { cwd: ROOT, encoding: "buffer" }).catch((cause) => {
    throw new Error(`This test needs commit ${COMMIT}. In a shallow clone, run \`git fetch --unshallow\`.`, { cause });
  });
  mkdirSync(CACHE, { recursive: true });
  // Built aside and renamed, so that a build that was interrupted is never taken for a whole one.
  const draft = mkdtempSync(`${folder}-`);
  try {
    await execa("tar", ["-x"], { cwd: draft, input: archive.stdout });
    await execa("npm", ["ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"], { cwd: draft });
    await execaNode("scripts/build.mjs", { cwd: draft, nodeOptions: [] });
    renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** The folder of release 0.1, built with its own dependencies. It holds a copy of this test's pipelines, in which "restage" means that release. */
export async function oldRelease(): Promise<string> {
  const folder = join(CACHE, `restage-${COMMIT}`);
  if (!existsSync(folder)) await build(folder);
  mkdirSync(join(folder, "test/upgrade"), { recursive: true });
  copyFileSync(join(import.meta.dirname, "pipelines.mjs"), join(folder, "test/upgrade/pipelines.mjs"));
  return folder;
}
