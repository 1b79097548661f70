// Restage needs one exact version of the Temporal SDK, and not every package manager refuses a second copy beside it.
// Each copy has its own Runtime and its own native code, and neither knows of the other.
import { createRequire } from "node:module";
import { join } from "node:path";
import { NativeConnection, Runtime } from "@temporalio/worker";

const SDK = "@temporalio/worker";
const RUNTIME_MODULE = /[\\/]@temporalio[\\/]worker[\\/]lib[\\/]runtime\.js$/;

const require = createRequire(import.meta.url);

function cure(): string {
  const { version } = require(`${SDK}/package.json`);
  return (
    `Restage runs on its own copy, of version ${version}. To share it, run \`npm install --save-exact ${SDK}@${version}\`, ` +
    "give your other @temporalio packages that version too, and run `npm dedupe`."
  );
}

/**
 * The version of another loaded copy on which `Runtime.install` was called. The SDK has no public way to ask that, so
 * test/ecosystem/other-sdk-version.test.ts fails if an upgrade changes what is read here.
 */
function versionInstalledElsewhere(): string | undefined {
  for (const [path, loaded] of Object.entries(require.cache)) {
    if (!RUNTIME_MODULE.test(path)) continue;
    const theirs = loaded?.exports.Runtime;
    if (theirs !== Runtime && theirs?.instantiator === "install")
      return require(join(path, "../../package.json")).version;
  }
  return undefined;
}

/** Throws if the worker was set up with another copy of the SDK, which it would ignore or fail on obscurely. */
export function checkSdkCopy(connection: unknown): void {
  if (connection && !(connection instanceof NativeConnection)) {
    throw new TypeError(`"connection" is not a NativeConnection of the ${SDK} that Restage uses. ${cure()}`);
  }
  const version = versionInstalledElsewhere();
  if (version) {
    throw new Error(
      `Runtime.install was called on ${SDK} ${version}, so its logger and metrics would not reach this worker. ${cure()}`,
    );
  }
}
