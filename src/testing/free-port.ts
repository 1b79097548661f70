import { randomInt } from "node:crypto";
import getPort, { portNumbers } from "get-port";

/**
 * A loopback port for a program that is about to start. It lies below the range from which systems hand out ports, where
 * any connection or `listen(0)` could take it before that program does.
 */
export function freePort(): Promise<number> {
  return getPort({ host: "127.0.0.1", port: portNumbers(randomInt(20_000, 32_000), 32_767) });
}
