import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { createServer } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { TAGS_ATTRIBUTE } from "../protocol/tags.js";
import { freePort } from "./free-port.js";
import { findTemporalCli } from "./temporal-cli.js";

export interface TemporalServerOptions {
  /** The gRPC port. Default: a free one. */
  port?: number;
  /** Serve the Web UI too. Default: only when `uiPort` is given. */
  ui?: boolean;
  /** Default: a free port. */
  uiPort?: number;
  /** A SQLite file that keeps runs across restarts. Default: they are kept in memory. */
  dbFile?: string;
}

export interface TemporalServer extends AsyncDisposable {
  /** `127.0.0.1:PORT`, for `TEMPORAL_ADDRESS`. */
  address: string;
  uiUrl?: string;
  pid?: number;
  /** Settles when the server's process has ended, for whatever reason. */
  exited: Promise<void>;
  close(): Promise<void>;
}

const HOST = "127.0.0.1";
const START_TIMEOUT_MS = 60_000;

const DYNAMIC_CONFIG = [
  // A stock dev server adds about 70 ms to every stage, and rounds any retry delay up to a second.
  "history.transferProcessorMaxPollRPS=1000",
  "system.enableActivityEagerExecution=true",
  'history.timerProcessorMaxTimeShift="10ms"',
  "frontend.enableServerVersionCheck=false",
];

// No handler runs in a process that gets SIGKILL, but its pipes close. This waits for that, and ends the server.
const WATCHDOG = "process.stdin.resume().on('close', () => process.kill(Number(process.argv[1])))";

/** Starts a Temporal dev server on loopback. It ends with this process, however that ends. */
export async function startTemporal(options: TemporalServerOptions = {}): Promise<TemporalServer> {
  // Not at the top: a CommonJS project's tests would `require` it, which one of its dependencies refuses.
  const { execa } = await import("execa");
  const cli = await findTemporalCli();
  const port = await claimPort(options.port, "Temporal");
  const withUi = options.ui ?? options.uiPort !== undefined;
  const uiPort = withUi ? await claimPort(options.uiPort, "the Temporal Web UI") : undefined;
  if (options.dbFile) await mkdir(dirname(options.dbFile), { recursive: true });

  // Detached, so that Ctrl-C leaves it running while workers hand their calls over.
  const server = execa(
    cli,
    [
      ...["server", "start-dev", "--ip", HOST, "--port", `${port}`, "--log-level", "error"],
      ...(uiPort ? ["--ui-ip", HOST, "--ui-port", `${uiPort}`, ...(await noNewsFlag(cli))] : ["--headless"]),
      ...(options.dbFile ? ["--db-filename", options.dbFile] : []),
      ...["--search-attribute", `${TAGS_ATTRIBUTE}=KeywordList`],
      ...DYNAMIC_CONFIG.flatMap((setting) => ["--dynamic-config-value", setting]),
    ],
    { detached: true, reject: false, buffer: false, stdin: "ignore", all: true, forceKillAfterDelay: 3000 },
  );
  const watchdog = execa(process.execPath, ["-e", WATCHDOG, `${server.pid}`], {
    detached: true,
    reject: false,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const exited = server.then(() => void watchdog.kill("SIGKILL"));
  const close = async (): Promise<void> => {
    server.kill();
    await exited;
  };

  let log = "";
  const listening = new Promise<boolean>((resolve) => {
    server.all.on("data", (chunk) => {
      log = `${log}${chunk}`.slice(-4000);
      // The banner is printed once the server answers and its namespace exists.
      if (new RegExp(`Server: +\\S+:${port}\\b`).test(log)) resolve(true);
    });
  });
  if (!(await Promise.race([listening, exited, sleep(START_TIMEOUT_MS, false, { ref: false })]))) {
    await close();
    throw new Error(`The Temporal server (${cli}) did not start.\n${log}`.trim());
  }

  const uiUrl = uiPort ? `http://${HOST}:${uiPort}` : undefined;
  return { address: `${HOST}:${port}`, uiUrl, pid: server.pid, exited, close, [Symbol.asyncDispose]: close };
}

async function claimPort(port: number | undefined, purpose: string): Promise<number> {
  if (!port) return freePort();
  const probe = createServer().listen(port, HOST);
  try {
    await once(probe, "listening");
  } catch (cause) {
    throw new Error(
      `Port ${port} is not free for ${purpose}. Stop what is using it, or choose another (restage dev takes --port and --ui-port).`,
      {
        cause,
      },
    );
  }
  await once(probe.close(), "close");
  return port;
}

/** Newer Web UIs fetch a news feed unless told not to, and older CLIs refuse the flag. */
async function noNewsFlag(cli: string): Promise<string[]> {
  const flag = "--ui-disable-news-fetch";
  const { execa } = await import("execa");
  const { stdout } = await execa(cli, ["server", "start-dev", "--help"], { reject: false });
  return stdout?.includes(flag) ? [flag] : [];
}
