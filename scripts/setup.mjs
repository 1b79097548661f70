// Installs and builds whatever is missing or stale. It runs before anything is installed, so it imports only Node.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const SOURCE_FOLDERS = ["src", "workflows", "activities"];
const BUILD_SETTINGS = ["package.json", "package-lock.json", "tsconfig.json", "scripts/build.mjs"];
const STAMP = "dist/.sources";

function run(command) {
  // Output goes to stderr, which leaves stdout to the command that is being set up for.
  const { status } = spawnSync(command, { shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

/** npm records what it installed in node_modules/.package-lock.json. Optional packages are for other platforms. */
function isInstalled() {
  if (!existsSync("node_modules/.package-lock.json")) return false;
  const packagesOf = (lock) => JSON.parse(readFileSync(lock, "utf8")).packages;
  const installed = packagesOf("node_modules/.package-lock.json");
  return Object.entries(packagesOf("package-lock.json")).every(
    ([path, wanted]) => path === "" || wanted.optional || installed[path]?.version === wanted.version,
  );
}

function sourcesDigest() {
  const sources = SOURCE_FOLDERS.flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((file) => join(folder, file)),
  );
  const hash = createHash("sha256");
  for (const file of [...BUILD_SETTINGS, ...sources.sort()]) {
    if (statSync(file).isFile()) hash.update(file).update(readFileSync(file));
  }
  return hash.digest("hex");
}

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

if (!isInstalled()) {
  console.error("Installing dependencies.");
  run("npm ci --include=dev --ignore-scripts --no-audit --no-fund");
}

const digest = sourcesDigest();
if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== digest) {
  console.error("Building.");
  // The compiler leaves the output of deleted files behind.
  for (const folder of SOURCE_FOLDERS) rmSync(join("dist", folder), { recursive: true, force: true });
  run("npm run --silent build");
  writeFileSync(STAMP, digest);
}
