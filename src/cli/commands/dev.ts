import { statSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { parseEnv } from "node:util";
import { messageOf } from "../../protocol/text.js";
import { startSimulator } from "../../testing/simulator/index.js";
import { simulatorSettings } from "../../testing/simulator-settings.js";
import { startTemporal } from "../../testing/temporal-server.js";
import { decodeText } from "../decode-text.js";
import { existingFile } from "../existing-file.js";
import { EXIT } from "../exit-codes.js";
import { interruption } from "../interruption.js";
import { serveAndReload } from "../worker/reload.js";
import { environmentFor } from "../worker/worker-process.js";

export async function dev(file: string, { port, uiPort }: { port: number; uiPort?: number }): Promise<number> {
  const path = existingFile(file);
  await loadDotEnv();
  const folder = resolve(".restage");
  // Clients use the workers' payload folder when they can see it, so it must be there before the first run.
  const payloads = process.env.RESTAGE_PAYLOAD_DIR || join(folder, "payloads");
  for (const each of [folder, payloads]) await mkdir(each, { recursive: true, mode: 0o700 });
  // Prompts and answers are kept here, and must not be committed by accident.
  await writeFile(join(folder, ".gitignore"), "*\n");

  await using temporal = await startTemporal({
    port,
    uiPort: uiPort ?? port + 1000,
    dbFile: join(folder, "temporal.db"),
  });
  const simulator = process.env.OPENAI_API_KEY ? undefined : await startSimulator({ chunkDelayMs: 20, keep: 1000 });

  console.error(`Temporal  ${temporal.address}, with runs kept in ${folder}`);
  console.error(`Web UI    ${temporal.uiUrl}`);
  console.error(
    simulator
      ? "Models    No OPENAI_API_KEY: using the simulator, whose answers are made up."
      : "Models    openai() models use your OPENAI_API_KEY, and their calls are billed.",
  );
  if ((process.env.TEMPORAL_ADDRESS ?? "localhost:7233").replace("localhost", "127.0.0.1") !== temporal.address) {
    console.error(`Other commands and connect() reach this server with TEMPORAL_ADDRESS=${temporal.address}`);
  }

  const interrupted = interruption();
  const serverGone = new AbortController();
  void temporal.exited.then(() => serverGone.abort());
  const env = {
    ...environmentFor(temporal.address),
    ...(simulator && simulatorSettings(simulator)),
    // Models mark their results as simulated by this. Left undefined, an inherited value does not reach the worker.
    RESTAGE_SIMULATOR_URL: simulator?.url,
    RESTAGE_PAYLOAD_DIR: payloads,
  };
  await serveAndReload(path, env, AbortSignal.any([interrupted, serverGone.signal]));
  await simulator?.close();
  if (!interrupted.aborted) throw new Error("The Temporal server stopped. Start restage dev again: runs are kept.");
  return EXIT.ok;
}

/** Runs before the simulator is chosen, so that a key in `.env` counts. Variables that are set stay as they are. */
async function loadDotEnv(): Promise<void> {
  // A folder of that name is usually a Python environment.
  if (!statSync(".env", { throwIfNoEntry: false })?.isFile()) return;
  try {
    Object.assign(process.env, { ...parseEnv(decodeText(await readFile(".env"))), ...process.env });
  } catch (cause) {
    throw new Error(`Cannot read .env: ${messageOf(cause)}. Save it as UTF-8.`, { cause });
  }
}
