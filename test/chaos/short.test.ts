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
  test("keeps every promise through a kill, a stop, a pause, an outage and cut streams", async ({ expect }) => {
    const { all, exitCode } = await chaos(["--seed", "1", "--runs", "40"]);

    expect(exitCode, all).toBe(0);
    expect(all).toContain("1 cut, 1 kill, 1 outage, 1 pause, 1 stop");
    expect(all).toMatch(/Resumed +[1-9]/);
  });

  test("fails when resuming is broken on purpose", async ({ expect, onTestFinished }) => {
    const evidence = mkdtempSync(join(tmpdir(), "restage-test-"));
    onTestFinished(() => rmSync(evidence, { recursive: true }));
    const { all, exitCode } = await chaos(["--seed", "1", "--runs", "15", "--break-resume"], { TMPDIR: evidence });

    expect(all).toContain("BROKEN  no saved response is created again");
    expect(exitCode).toBe(1);
  });
});
