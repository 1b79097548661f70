import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished } from "vitest";

const ROOT = resolve(import.meta.dirname, "../..");

const CLI = [process.execPath, join(ROOT, "dist/src/cli/main.js")];

/** Starts the built CLI. Await `done` for its end, or `prints` for a line on the way. */
export function launch(args, options) {
  return start([...CLI, ...args], options);
}

/** Like `launch`, in a pseudo-terminal whose keyboard is `done.stdin`. */
export function launchInTerminal(args, options) {
  const command = [...CLI, ...args];
  const linux = ["-qec", command.map((word) => `'${word}'`).join(" "), "/dev/null"];
  return start(["script", ...(process.platform === "linux" ? linux : ["-q", "/dev/null", ...command])], options);
}

function start([file, ...args], { env = {}, ...options } = {}) {
  const done = execa(file, args, {
    reject: false,
    all: true,
    env: { OPENAI_API_KEY: undefined, OPENAI_BASE_URL: undefined, FORCE_COLOR: undefined, ...env },
    ...options,
  });
  let output = "";
  done.all.on("data", (chunk) => {
    output += chunk;
  });
  let seen = 0;
  return {
    done,
    output: () => output,
    /** Waits for the next occurrence of `text`. */
    async prints(text) {
      await expect.poll(() => output.slice(seen)).toContain(text);
      seen = output.indexOf(text, seen) + text.length;
    },
    stop(signal = "SIGINT") {
      done.kill(signal);
      return done;
    },
  };
}

export function restage(args, options) {
  return launch(args, options).done;
}

/** A user's project outside the checkout, with `restage` and `zod` installed. */
export function project(files) {
  const cwd = mkdtempSync(join(tmpdir(), "restage-project-"));
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
  const write = (file, content) => {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), content);
  };
  for (const [file, content] of Object.entries(files)) write(file, content);
  mkdirSync(join(cwd, "node_modules"), { recursive: true });
  symlinkSync(ROOT, join(cwd, "node_modules/restage"), "junction");
  symlinkSync(join(ROOT, "node_modules/zod"), join(cwd, "node_modules/zod"), "junction");
  return { cwd, write };
}
