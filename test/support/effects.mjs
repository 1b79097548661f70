// For pipeline files that run in worker processes: side effects that a test can count, and waits that it ends.
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const path = (name) => join(process.env.RIG_DIR ?? "", name);

export const effect = (line) => appendFileSync(path("effects"), `${line}\n`);

export const isOpen = (name) => existsSync(path(name));

export async function untilOpened(name) {
  while (!isOpen(name)) await sleep(20);
}
