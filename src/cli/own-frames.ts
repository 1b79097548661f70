/** The lines of an error's stack that lie in the user's code, as opposed to Node's, a package's or Restage's. */
export function ownFrames(error: unknown): string[] {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  return stack
    .split("\n")
    .filter(
      (line) => /^\s+at .*[\\/]/.test(line) && !/node:|node_modules|[\\/]dist[\\/](src|activities)[\\/]/.test(line),
    );
}
