import { now } from "../harness/answers.mjs";
import { ALL_CONTENDERS } from "../harness/contenders.js";
import { type Arrival, type Deployment, withDeployment } from "../harness/deployment.js";
import { answerOf, type Figures, type Row } from "./row.js";

const KILL_AT = 0.8;

export const TIME_LOST = "time lost (s)";
export const TOKENS_PAID = "output tokens paid for (× the answer)";

function longestPause(arrivals: Arrival[], since: number): number {
  return Math.max(...arrivals.map(({ at }, index) => (at < since ? 0 : at - (arrivals[index - 1]?.at ?? at))));
}

/**
 * One worker takes the call. A standby, already loaded, starts to serve at the first chunk. The first worker gets
 * SIGKILL when the simulator has made 80% of the answer. Time lost is from start to result, less the answer's length.
 */
async function crash({ client, simulator, worker, loadWorker }: Deployment, seconds: number, live?: boolean) {
  const ask = answerOf("crash", seconds);
  const standby = await loadWorker();
  const killAt = async (): Promise<number> => {
    await simulator.call("untilChunk", ask.tag, ask.chunks * KILL_AT);
    const at = now();
    await worker.kill();
    return at;
  };
  const [{ ms, watchers }, killedAt] = await Promise.all([
    client.call("run", "answer", ask, { watchers: 1, live }),
    killAt(),
    simulator.call("untilChunk", ask.tag, 1).then(() => standby.call("serve")),
  ]);
  const tokens = (await simulator.call("bill", ask.tag)).reduce((sum, entry) => sum + entry.tokens, 0);
  const [seen] = watchers;
  const different = new Set(seen?.map(({ position }) => position)).size;
  return {
    [TIME_LOST]: ms / 1_000 - seconds,
    [TOKENS_PAID]: tokens / ask.chunks,
    "watcher's longest pause after the kill (ms)": seen && longestPause(seen, killedAt),
    "chunks the watcher got twice": seen && seen.length - different,
    "chunks the watcher never got": seen && ask.chunks - different,
  } satisfies Figures;
}

export function crashRow(seconds: number): Row {
  return {
    contenders: ALL_CONTENDERS,
    async measure(contender, quick) {
      const once = (live?: boolean) => withDeployment(contender, (on) => crash(on, quick ? 3 : seconds, live));
      const figures = await once();
      if (contender !== "restage") return figures;
      return { ...figures, "time lost by a `live` run (s)": (await once(true))[TIME_LOST] };
    },
  };
}
