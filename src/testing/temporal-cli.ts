import { mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import which from "which";
import { cacheFolder, condaPrefix } from "./conda.js";

/** The Temporal CLI: from `TEMPORAL_CLI_PATH`, the PATH, our cache, conda-forge or the SDK's download, in that order. */
export async function findTemporalCli(): Promise<string> {
  const named = process.env.TEMPORAL_CLI_PATH;
  if (named) {
    if (await which(named, { nothrow: true })) return named;
    throw new Error(`TEMPORAL_CLI_PATH is "${named}", which is not a program. Correct it or unset it.`);
  }
  const present = (await which("temporal", { nothrow: true })) ?? (await temporalIn(cacheFolder()));
  if (present) return present;

  const failures: string[] = [];
  for (const install of [fromCondaForge, fromSdkDownload]) {
    try {
      const installed = await install();
      if (installed) return installed;
    } catch (error) {
      failures.push(String(error));
    }
  }
  throw new Error(
    "The Temporal CLI was not found and could not be installed. Install it (https://docs.temporal.io/cli) " +
      `and put it on the PATH or in TEMPORAL_CLI_PATH.\n${failures.join("\n")}`,
  );
}

function temporalIn(folder: string): Promise<string | null> {
  return which("temporal", { path: folder, nothrow: true });
}

async function fromCondaForge(): Promise<string | null> {
  const prefix = await condaPrefix("temporal", ["temporalio-cli"]);
  return prefix ? temporalIn(join(prefix, "bin")) : null;
}

/** The SDK downloads the CLI only as a step in starting it, so start one, stop it and keep the file. */
async function fromSdkDownload(): Promise<string | null> {
  console.error(`Downloading the Temporal CLI into ${cacheFolder()} (once).`);
  const { TestWorkflowEnvironment } = await import("@temporalio/testing");
  await mkdir(cacheFolder(), { recursive: true });
  const downloadDir = await mkdtemp(join(cacheFolder(), "download."));
  try {
    const environment = await TestWorkflowEnvironment.createLocal({
      server: {
        executable: { type: "cached-download", downloadDir },
        extraArgs: ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"],
      },
    });
    await environment.teardown();
    const kept = join(cacheFolder(), process.platform === "win32" ? "temporal.exe" : "temporal");
    for (const file of await readdir(downloadDir)) await rename(join(downloadDir, file), kept);
  } finally {
    await rm(downloadDir, { recursive: true, force: true });
  }
  return temporalIn(cacheFolder());
}
