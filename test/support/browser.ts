import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";
import which from "which";

/** A page in a headless Chromium that can reach loopback only. */
export async function openPage() {
  const names = [process.env.CHROMIUM_PATH ?? [], "chromium", "chromium-browser", "google-chrome"].flat();
  const executablePath = names.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  if (!executablePath) throw new Error("This test needs Chromium. Install it, or set CHROMIUM_PATH.");
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(60_000);
  return page;
}
