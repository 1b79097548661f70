// Restage needs one exact version of the Temporal SDK, and not every package manager refuses a second copy beside it.
// Each copy has its own Runtime and its own native code, and neither knows of the other.
import { createRequire } from "node:module";
import { NativeConnection, Runtime } from "@temporalio/worker";
import { versionOfOtherRuntime } from "../temporal/sdk-internals.js";

const SDK = "@temporalio/worker";

const require = createRequire(import.meta.url);

function cure(): string {
  const { version } = require(`${SDK}/package.json`);
  return (
    `Restage runs on its own copy, of version ${version}. To share it, run \`npm install --save-exact ${SDK}@${version}\`, ` +
    "give your other @temporalio packages that version too, and run `npm dedupe`."
  );
}

/** Throws if the worker was set up with another copy of the SDK, which it would ignore or fail on obscurely. */
export function checkSdkCopy(connection: unknown): void {
  if (connection && !(connection instanceof NativeConnection)) {
    throw new TypeError(`"connection" is not a NativeConnection of the ${SDK} that Restage uses. ${cure()}`);
  }
  const version = versionOfOtherRuntime(Runtime);
  if (version) {
    throw new Error(
      `Runtime.install was called on ${SDK} ${version}, so its logger and metrics would not reach this worker. ${cure()}`,
    );
  }
}
