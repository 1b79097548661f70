/** Scripts depend on these. They are listed in docs/cli.md. */
export const EXIT = {
  ok: 0,
  /** The command worked, and a run or a row did not complete. */
  runFailed: 1,
  /** The command itself could not work: bad arguments, no server, no such run. */
  commandFailed: 2,
  interrupted: 130,
} as const;
