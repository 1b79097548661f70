import { networkInterfaces } from "node:os";
import { execa } from "execa";
import { findTemporalCli } from "../../src/testing/temporal-cli.js";

const UNSHARE = [
  "--map-root-user",
  "--net",
  "sh",
  "-c",
  'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"',
  "sh",
];

export function hasOnlyLoopback(): boolean {
  return Object.values(networkInterfaces())
    .flat()
    .every((address) => address?.internal);
}

/**
 * Runs this command again in a Linux network namespace that has only loopback, and gives its exit code.
 * Restate's server asks GitHub for its latest release at every start, also with its telemetry off.
 */
export async function rerunOnLoopback(): Promise<number> {
  const probe = await execa("unshare", [...UNSHARE, "true"], { reject: false });
  if (probe.failed) {
    console.error(
      "Restate's server asks GitHub for its latest release, and `unshare` cannot keep it off the network here.\n" +
        "Accept that with --online, or leave Restate out with --only.",
    );
    return 1;
  }
  // Nothing can be installed from in there.
  await findTemporalCli();
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const { exitCode = 1 } = await execa("unshare", [...UNSHARE, ...command], { stdio: "inherit", reject: false });
  return exitCode;
}
