// Compiles the package and bundles the workflow, so that no worker has to run webpack when it starts.
import { createHash } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { execaSync } from "execa";

const BUNDLE = "dist/workflow-bundle.js";
const STAMP = "dist/workflow-bundle.sha256";

execaSync("tsc", { preferLocal: true, stdio: "inherit" });
if (existsSync("dist/src/cli/main.js")) chmodSync("dist/src/cli/main.js", 0o755);

if (existsSync("dist/workflows")) {
  const hash = createHash("sha256").update(readFileSync("package.json"));
  for (const folder of ["dist/workflows", "dist/src/protocol"]) {
    const files = readdirSync(folder, { recursive: true }).filter((file) => file.endsWith(".js"));
    for (const file of files) hash.update(readFileSync(`${folder}/${file}`));
  }
  const stamp = hash.digest("hex");
  if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== stamp) {
    const { bundleWorkflowCode, DefaultLogger } = await import("@temporalio/worker");
    const { code } = await bundleWorkflowCode({
      workflowsPath: resolve("dist/workflows/index.js"),
      preloadModules: [resolve("dist/workflows/preload.js")],
      logger: new DefaultLogger("ERROR"),
    });
    writeFileSync(BUNDLE, code);
    writeFileSync(STAMP, stamp);
  }
}
