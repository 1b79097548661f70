import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { onTestFinished } from "vitest";
import { scratchFolder } from "./scratch-folder.js";

const CLI = fileURLToPath(new URL("../../dist/src/cli/main.js", import.meta.url));

/** `restage batch` in a folder of its own, against the rig's server and simulator. */
export function batchCommand(rig) {
  const folder = scratchFolder();
  return {
    folder,
    writeRows: (...texts) => folder.write("rows.csv", ["text", ...texts].join("\n")),
    batch({ pipeline = "once", rows = "rows.csv", out = "out.jsonl", flags = [] } = {}) {
      const options = { cwd: folder.path(), env: rig.env, reject: false };
      const command = execa(process.execPath, [CLI, "batch", pipeline, rows, "--out", out, ...flags], options);
      onTestFinished(() => void command.kill("SIGKILL"));
      return command;
    },
    outputs: () => folder.lines("out.jsonl").map((line) => line.output ?? line.error.code),
    paidFor: () => rig.sim.ledger.map((entry) => entry.request.user).sort(),
  };
}
