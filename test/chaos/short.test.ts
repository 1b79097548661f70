import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execaNode } from "execa";
import { describe, test } from "vitest";

const MAIN = fileURLToPath(new URL("./main.ts", import.meta.url));

function chaos(args: string[], env = {}) {
  return execaNode(MAIN, args, {
    nodeOptions: ["--import", import.meta.resolve("tsx")],
    env,
    reject: false,
    all: true,
  });
}

describe.concurrent("a short chaos run", { timeout: 400_000 }, () => {
  test("keeps every promise through failures, a deploy, reruns, resets and stray answers", async ({ expect }) => {
    const { all, exitCode } = await chaos(["--seed", "1", "--runs", "40"]);

    expect(exitCode, all).toBe(0);
    expect(all).toMatch(/1 block, 1 cut, 1 deploy, [12] kill, 1 outage, 1 pause, 1 stop/);
    for (const count of ["Resumed", "Slow ids", "Effects", "Sessions", "Summaries"])
      expect(all).toMatch(new RegExp(`${count} +[1-9]`));
    for (const trial of ["rerun from", "restart", "reset to", "HTTP 404", "late by name", "twice by id"]) {
      expect(all).toContain(trial);
    }
  });

  test("fails when resuming is broken on purpose", async ({ expect, onTestFinished }) => {
    const evidence = mkdtempSync(join(tmpdir(), "restage-test-"));
    onTestFinished(() => rmSync(evidence, { recursive: true }));
    const { all, exitCode } = await chaos(["--seed", "1", "--runs", "15", "--break-resume"], { TMPDIR: evidence });

    expect(all).toContain("BROKEN  no saved response is created again");
    expect(exitCode).toBe(1);
  });
});
