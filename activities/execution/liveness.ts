import type { Pipeline } from "../../src/pipeline/definition.js";
import type { Plan } from "../../src/protocol/plan.js";

/** A worker aims at 50 heartbeats a second. Each is a write to Temporal's database. */
const MS_PER_EXECUTION = 20;
const SHORTEST_INTERVAL_MS = 1_000;
const LONGEST_TIMEOUT_MS = 30_000;
/** A run that was planned this recently may not have reached its first call yet. */
const RECENT_MS = 10_000;

/**
 * Spaces a worker's heartbeats out as it gets busy. A thousand calls on a 3 s timeout swamp a small server, then
 * time out, and are all taken over at once, again and again.
 */
export class HeartbeatLoad {
  executions = 0;
  private plannedAt: number[] = [];

  intervalMs(timeoutMs: number): number {
    return Math.min(timeoutMs / 2, Math.max(SHORTEST_INTERVAL_MS, this.executions * MS_PER_EXECUTION));
  }

  /** The plan of a new run, in which each default timeout allows for the interval that this worker can keep. */
  fit({ plan, stages }: Pipeline): Plan {
    const now = Date.now();
    this.plannedAt = [...this.plannedAt.filter((at) => at > now - RECENT_MS), now];
    const load = Math.max(this.executions, this.plannedAt.length);
    const needed = Math.min(LONGEST_TIMEOUT_MS, 2 * load * MS_PER_EXECUTION);
    const fitted = plan.stages.map((stage) =>
      stage.timing.heartbeat < needed && stages.get(stage.id)?.policy.defaultHeartbeat
        ? { ...stage, timing: { ...stage.timing, heartbeat: needed } }
        : stage,
    );
    return { ...plan, stages: fitted };
  }
}
