// Writes the workflow bundle of the worker module named by the first argument to the file named by the second.
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

const [worker, output] = process.argv.slice(2);
const { code } = await (await import(worker)).bundle();
await mkdir(dirname(output), { recursive: true });
await writeFile(output, code);
