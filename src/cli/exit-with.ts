import { messageOf } from "../protocol/text.js";
import { EXIT } from "./exit-codes.js";
import { plainText } from "./terminal/plain-text.js";

/** Runs a command as the whole life of this process, which ends even if the user's file left a connection open. */
export async function exitWith(command: () => Promise<number>): Promise<never> {
  // `restage ls | head` closes the pipe when it has seen enough.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
    process.exit(EXIT.ok);
  });
  // Progress that nobody reads is no reason to stop the work.
  process.stderr.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
  const code = await command().catch((error: unknown) => {
    console.error(`error: ${plainText(messageOf(error))}`);
    return EXIT.commandFailed;
  });
  // Writes to a pipe are queued, and `process.exit` would drop them.
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write("", resolve));
  process.exit(code);
}
