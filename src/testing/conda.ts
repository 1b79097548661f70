import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import envPaths from "env-paths";
import which from "which";

/** Where Restage keeps the programs that it installs. */
export function cacheFolder(): string {
  return envPaths("restage", { suffix: "" }).cache;
}

/**
 * Installs conda-forge packages, once, and returns the folder that holds their `bin`.
 * Returns undefined when they are not in the cache and none of micromamba, mamba and conda is on the PATH.
 */
export async function condaPrefix(name: string, packages: readonly string[]): Promise<string | undefined> {
  const digest = createHash("sha256").update(packages.join(" ")).digest("hex").slice(0, 8);
  const prefix = join(cacheFolder(), `${name}-${digest}`);
  if (existsSync(prefix)) return prefix;

  const installer = ["micromamba", "mamba", "conda"].find((program) => which.sync(program, { nothrow: true }));
  if (!installer) return undefined;
  console.error(`Installing ${packages.join(", ")} from conda-forge into ${prefix} (once).`);

  // A conda environment cannot be moved, so each process fills a folder of its own and the first to finish links it.
  // That needs no lock, and a process that is killed half way leaves nothing that looks installed.
  await mkdir(cacheFolder(), { recursive: true });
  const own = await mkdtemp(`${prefix}.`);
  const downloads = join(own, "downloads");
  const { execa } = await import("execa");
  try {
    await execa(
      installer,
      ["create", "--yes", "--prefix", join(own, "env"), "--override-channels", "--channel", "conda-forge", ...packages],
      { env: { CONDA_PKGS_DIRS: downloads }, stdin: "ignore" },
    );
    await rm(downloads, { recursive: true, force: true });
    await symlink(join(own, "env"), prefix, "junction");
  } catch (error) {
    await rm(own, { recursive: true, force: true });
    if (!existsSync(prefix)) throw error;
  }
  return prefix;
}
