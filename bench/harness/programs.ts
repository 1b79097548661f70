import { statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";

/** A path in the repository. */
export function inRepository(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

export const CLI = inRepository("dist/src/cli/main.js");

function isStale(output: string, ...sources: string[]): boolean {
  const modified = (path: string): number => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return sources.some((source) => modified(source) > modified(output));
}

export async function installPeers(): Promise<void> {
  const cwd = inRepository("bench/peers");
  if (!isStale(join(cwd, "node_modules/.package-lock.json"), join(cwd, "package-lock.json"))) return;
  console.error("Installing the peers into bench/peers.");
  // Restate's package reports each install from a script.
  await execa("npm", ["ci", "--ignore-scripts", "--loglevel=error"], { cwd });
}

export function bundlePath(contender: string): string {
  return inRepository(`.restage/bench/${contender}.js`);
}

/** Bundles a peer's workflows ahead of time, as Restage's are and as Temporal advises for production. */
export async function bundleWorkflows(contender: string, folder: string): Promise<void> {
  const output = bundlePath(contender);
  const shared = [
    "package-lock.json",
    "bench/peers/package-lock.json",
    "bench/contenders/temporal-settings.mjs",
    "bench/harness/answers.mjs",
  ].map(inRepository);
  if (!isStale(output, join(folder, "workflows.mjs"), ...shared)) return;
  console.error(`Bundling the workflows of ${contender}.`);
  await execa(process.execPath, [inRepository("bench/harness/bundle-process.mjs"), join(folder, "worker.mjs"), output]);
}
