import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";
import { findChromium } from "../../scripts/chromium.mjs";

/** A page in a headless Chromium that can reach loopback only. */
export async function openPage() {
  const executablePath = findChromium();
  if (!executablePath)
    throw new Error("This test needs Chromium. Run `npm test`, which installs it, or set CHROMIUM_PATH.");
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(60_000);
  return page;
}
