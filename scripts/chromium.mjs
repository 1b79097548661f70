// Finds the Chromium that the browser tests drive, and when run as a script installs one if there is none.
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { execaSync } from "execa";
import { chromium } from "playwright-core";
import which from "which";

export function findChromium() {
  const names = [process.env.CHROMIUM_PATH ?? [], "chromium", "chromium-browser", "google-chrome"].flat();
  const found = names.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  return found ?? [chromium.executablePath()].find(existsSync);
}

if (process.argv[1] === fileURLToPath(import.meta.url) && !findChromium()) {
  const run = execaSync({ stdio: "inherit", preferLocal: true, env: { DEBIAN_FRONTEND: "noninteractive" } });
  if (process.getuid?.() === 0 && which.sync("apt-get", { nothrow: true })) {
    run`apt-get update -qq`;
    run`apt-get install -qq --no-install-recommends chromium`;
  } else run`playwright-core install chromium --no-shell`;
}
