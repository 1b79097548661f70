// Installs the package outside the checkout, in each way that users do, and runs the demo and a user's .ts file there.
// It packs dist/ as it stands, so build first.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { startTemporal } from "restage/testing";

const PNPM = ["exec", "--yes", "--package", "pnpm@10", "--", "pnpm"];
const NEEDED_TO_BUILD = /^(typescript$|@types\/|@modelcontextprotocol\/client$)/;
const NPM_INSTALL = ["install", "--prefer-offline", "--no-audit", "--no-fund"];

// It imports a built-in and an ESM-only package, and calls no model.
const PIPELINE = `
import { existsSync } from "node:fs";
import prettyMs from "pretty-ms";
import { input, pipeline, stage } from "restage";
import { z } from "zod";

const span = input(z.object({ ms: z.number() }));
const words = stage("words", { needs: { span }, run: ({ span }): string => \`\${prettyMs(span.ms)} \${existsSync("/")}\` });
export const spell = pipeline("spell", { version: "1", input: span, output: words });
`;

// `require` is stricter about a dependency's exports than `import` is.
const EVERY_ENTRY_POINT = ["", "/client", "/worker", "/chat", "/testing"].map((path) => `import "restage${path}";`);

// Without npm's variables, which would carry this checkout's settings into the installs.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_(?!config_)/.test(name)));
const run = execa({
  extendEnv: false,
  env: { ...env, NO_UPDATE_NOTIFIER: "1", npm_config_update_notifier: "false" },
  timeout: 600_000,
});
const scratch = mkdtempSync(join(tmpdir(), "restage-package-"));
const temporal = await startTemporal();

function project(name, type) {
  const cwd = join(scratch, name);
  mkdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ name, type, private: true }));
  writeFileSync(join(cwd, "spell.ts"), PIPELINE);
  return cwd;
}

/** Runs the installed `restage` of `folder`, from `cwd`. */
async function tryOut(name, folder, cwd) {
  const restage = join(folder, "node_modules/.bin/restage");
  const demo = await (cwd === folder
    ? run("npx", ["--no", "restage", "demo"], { cwd })
    : run(restage, ["demo"], { cwd }));
  assert.match(demo.stdout, /Nothing was paid for twice/);

  const options = { cwd, env: { TEMPORAL_ADDRESS: temporal.address, RESTAGE_TASK_QUEUE: name } };
  const worker = run(restage, ["worker", join(folder, "spell.ts")], options);
  const { stdout } = await Promise.race([run(restage, ["run", "spell", "--input", '{"ms":90000}'], options), worker]);
  assert.equal(JSON.parse(stdout).output, "1m 30s true");
  worker.kill();
  await worker;
  console.log(`${name}: the demo and a .ts pipeline run.`);
}

async function withNpm(tarball) {
  // `npm init` makes a CommonJS project.
  const cwd = project("npm", "commonjs");
  await run("npm", [...NPM_INSTALL, tarball, "zod", "pretty-ms"], { cwd });
  writeFileSync(join(cwd, "imports.ts"), EVERY_ENTRY_POINT.join("\n"));
  await run("npx", ["--no", "tsx", "imports.ts"], { cwd });
  await tryOut("npm", cwd, cwd);
}

async function withStrictPnpm(tarball) {
  const cwd = project("pnpm", "module");
  await run("npm", [...PNPM, "add", "--prefer-offline", "--config.hoist=false", tarball, "zod", "pretty-ms"], { cwd });
  await tryOut("pnpm", cwd, scratch);
}

/** Two versions of Temporal's SDK cannot load in one process, so npm must refuse them and name the one to install. */
async function besideOlderSdk(tarball) {
  const cwd = project("older-sdk", "module");
  const install = [...NPM_INSTALL, "--package-lock-only", "--save-exact"];
  await run("npm", [...install, "@temporalio/client@1.27.0"], { cwd });
  const { stderr } = await run("npm", [...install, tarball], { cwd, reject: false });
  assert.match(stderr, /peer @temporalio\/client@"[\d.]+" from restage/);
  console.log("older-sdk: npm names the version to install.");
}

/** From a repository of the files as they are now, committed or not. */
async function fromGit() {
  const repository = join(scratch, "repository");
  const listed = await run("git", ["ls-files", "--cached", "--others", "--exclude-standard"], { lines: true });
  const deleted = await run("git", ["ls-files", "--deleted"], { lines: true });
  for (const file of listed.stdout) if (!deleted.stdout.includes(file)) cpSync(file, join(repository, file));
  // npm installs a git dependency's own dev dependencies to build it. Those that only tests use would take minutes.
  const manifest = JSON.parse(readFileSync("package.json", "utf8"));
  const forBuild = Object.entries(manifest.devDependencies).filter(([name]) => NEEDED_TO_BUILD.test(name));
  manifest.devDependencies = Object.fromEntries(forBuild);
  writeFileSync(join(repository, "package.json"), JSON.stringify(manifest));
  const git = (...args) => run("git", ["-c", "user.name=check", "-c", "user.email=", ...args], { cwd: repository });
  await git("init");
  await git("add", "--all");
  await git("commit", "--no-gpg-sign", "--message", "Snapshot");

  const cwd = project("git", "module");
  await run("npm", [...NPM_INSTALL, `git+${pathToFileURL(repository)}`, "zod", "pretty-ms", "@types/node@26"], { cwd });
  // `tsc --init` asks for declarations, which need a public name for every type that a file exports.
  cpSync("examples", join(cwd, "examples"), { recursive: true, filter: (path) => !/browser|assistant/.test(path) });
  const tsc = resolve("node_modules/.bin/tsc");
  await run(tsc, ["--init", "--types", "node"], { cwd });
  await run(tsc, ["--noEmit"], { cwd });
  await tryOut("git", cwd, cwd);
}

try {
  // Building again would rewrite dist/ under the checks that run beside this one. The install from git builds.
  const packed = await run("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", scratch], {
    lines: true,
  });
  const tarball = join(scratch, packed.stdout.at(-1));
  // Installs mostly wait on the disk and demos on the simulator, so they overlap well.
  const outcomes = await Promise.allSettled([
    withNpm(tarball),
    withStrictPnpm(tarball),
    fromGit(),
    besideOlderSdk(tarball),
  ]);
  for (const { reason } of outcomes.filter(({ status }) => status === "rejected")) {
    console.error(reason.message);
    process.exitCode = 1;
  }
} finally {
  await temporal.close();
  rmSync(scratch, { recursive: true, force: true });
}
// Ends any worker that a failed check left running.
process.exit();
