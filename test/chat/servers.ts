import { chmod, chown, mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa, type Options } from "execa";
import { vi } from "vitest";
import which from "which";
import { condaPrefix } from "../../src/testing/conda.js";
import { freePort } from "../../src/testing/free-port.js";

export interface Server {
  url: string;
  stop(): Promise<void>;
}

const NOBODY = 65534;

export async function startRedis(): Promise<Server> {
  const installed = ["valkey-server", "redis-server"].find((name) => which.sync(name, { nothrow: true }));
  const program = installed ?? join(await install("valkey", ["valkey-server"]), "bin", "valkey-server");
  const port = await freePort();
  const stop = await serve(program, ["--bind", "127.0.0.1", "--port", `${port}`, "--save", ""], { cwd: tmpdir() });
  return { url: `redis://127.0.0.1:${port}`, stop };
}

export async function startPostgres(): Promise<Server> {
  const folder = await mkdtemp(join(tmpdir(), "restage-postgres-"));
  // PostgreSQL refuses to run as root, and no other user can read root's home, so root uses the system's cache.
  const root = process.getuid?.() === 0;
  if (root) vi.stubEnv("XDG_CACHE_HOME", "/var/cache");
  const prefix = await install("postgres", ["postgresql", "pgvector"]).finally(() => vi.unstubAllEnvs());
  if (root) await Promise.all([chmod(dirname(await realpath(prefix)), 0o755), chown(folder, NOBODY, NOBODY)]);

  const options = { ...(root && { uid: NOBODY, gid: NOBODY }), cwd: folder, env: { LC_ALL: "C" } };
  const port = await freePort();
  await execa(join(prefix, "bin", "initdb"), ["-D", "data", "-U", "test", "-E", "UTF8", "--no-sync"], options);
  const flags = ["-D", "data", "-h", "127.0.0.1", "-p", `${port}`, "-k", "", "-F"];
  const stop = await serve(join(prefix, "bin", "postgres"), flags, options);
  return {
    url: `postgres://test@127.0.0.1:${port}/postgres`,
    stop: () => stop().then(() => rm(folder, { recursive: true })),
  };
}

async function install(name: string, packages: string[]): Promise<string> {
  const prefix = await condaPrefix(name, packages);
  if (prefix) return prefix;
  throw new Error(
    `These tests install ${packages.join(" and ")} from conda-forge. Put micromamba or conda on the PATH.`,
  );
}

/** Resolves, once the server says that it is ready, with the function that stops it. */
async function serve(program: string, flags: string[], options: Options): Promise<() => Promise<void>> {
  const child = execa(program, flags, { ...options, all: true, reject: false, killSignal: "SIGINT" });
  await new Promise<void>((resolve, reject) => {
    let log = "";
    child.all?.on("data", (data) => {
      log += data;
      if (/ready to accept connections/i.test(log)) resolve();
    });
    child.then((result) => reject(new Error(`${program} did not start: ${result.message ?? log}`)));
  });
  return async () => {
    child.kill();
    await child;
  };
}
