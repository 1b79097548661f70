import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { vi } from "vitest";
import { condaPrefix } from "../../src/testing/conda.js";
import { freePort } from "../../src/testing/free-port.js";
import { randomModel } from "./random-model.js";

/** Serves the random model on loopback with conda-forge's llama.cpp, which is installed at first use. */
export async function startLlamaCpp(): Promise<{ baseURL: string; stop(): Promise<void> }> {
  const prefix = await condaPrefix("llama", [process.platform === "linux" ? "llama.cpp=*=cpu*" : "llama.cpp"]);
  if (!prefix) throw new Error("This test installs llama.cpp from conda-forge. Put micromamba or conda on the PATH.");
  const folder = await mkdtemp(join(tmpdir(), "restage-llama-"));
  await writeFile(join(folder, "random.gguf"), randomModel());
  const port = await freePort();
  const flags = `--model random.gguf --host 127.0.0.1 --port ${port} --offline --threads 1 --parallel 1 --seed 1`;
  const server = execa(join(prefix, "bin", "llama-server"), flags.split(" "), { cwd: folder, reject: false });
  const stop = async (): Promise<void> => {
    server.kill();
    await server;
    await rm(folder, { recursive: true, force: true });
  };
  const isUp = async () => (await fetch(`http://127.0.0.1:${port}/health`).catch(() => undefined))?.ok;
  try {
    await vi.waitUntil(async () => server.nodeChildProcess.exitCode !== null || (await isUp()), { timeout: 60_000 });
    if (server.nodeChildProcess.exitCode !== null)
      throw new Error(`llama-server did not start:\n${(await server).stderr}`);
  } catch (error) {
    await stop();
    throw error;
  }
  return { baseURL: `http://127.0.0.1:${port}/v1`, stop };
}
