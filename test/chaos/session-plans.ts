// The sessions of a seed. Each message is a job of its own, so that its turn is judged like any other run.
import type { Dice } from "./dice.js";
import { type Job, WATCHERS } from "./jobs.js";

const RUNS_PER_SESSION = 20;
const EPISODES = ["twice", "queue", "interrupt", "stop"] as const;

/**
 * `twice` sends a message from two servers at once. `queue` sends one, and then two at once. With `interrupt` and `stop`
 * the first turn never ends by itself.
 */
export interface Episode {
  kind: (typeof EPISODES)[number] | "send";
  jobs: Job[];
}

export interface SessionPlan {
  id: string;
  episodes: Episode[];
  /** Its last message waits until it has seen a deploy, if one is still to come. */
  outlivesDeploy: boolean;
}

const MESSAGES: Record<Episode["kind"], number> = { send: 1, twice: 1, queue: 3, interrupt: 2, stop: 1 };

export const jobsOf = ({ episodes }: SessionPlan) => episodes.flatMap(({ jobs }) => jobs);

export function planSessions(dice: Dice, runs: number): SessionPlan[] {
  return Array.from({ length: Math.floor(runs / RUNS_PER_SESSION) }, (_, n) => {
    const id = `session-${n}`;
    // One turn is ended in its answer, and the other in its tools.
    const endedInTools = dice.pick(`ended in tools ${id}`, ["interrupt", "stop"]);
    let messages = 0;

    function jobIn(episode: Episode["kind"], index: number): Job {
      const jobId = `${id}.${messages++}`;
      const isEnded = index === 0 && (episode === "interrupt" || episode === "stop");
      const usesTools = episode === "twice" || (isEnded && episode === endedInTools) || dice.chance(jobId, 0.3);
      return {
        id: jobId,
        kind: usesTools ? "errand" : "talk",
        live: true,
        watcher: dice.pick(`watcher ${jobId}`, WATCHERS),
        cancelDelayMs: dice.between(`cancel delay ${jobId}`, 0, 1_000),
        ...(isEnded && { stop: episode === endedInTools ? "cancel in code" : "cancel at last request" }),
      };
    }

    const episodes = [...dice.shuffle(`episodes ${id}`, EPISODES), "send" as const].map((kind) => ({
      kind,
      jobs: Array.from({ length: MESSAGES[kind] }, (_, index) => jobIn(kind, index)),
    }));
    return { id, episodes, outlivesDeploy: n % 2 === 0 };
  });
}
