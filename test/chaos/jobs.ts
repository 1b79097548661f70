// The runs of a seed, and what is done to each.
import type { Dice } from "./dice.js";

const KINDS = ["graph", "schema", "tools", "map", "chat", "order", "refunds", "payroll", "refine", "booking"] as const;
export const WATCHERS = ["history", "provider", "reconnecting"] as const;

/** `talk` and `errand` are turns of a session, without tools and with them. */
type Kind = (typeof KINDS)[number] | "revised" | "talk" | "errand";

/**
 * What stops a job's first run. `quota` refuses its last request, and with `throw` a stage has its effect and then
 * fails. With the others its last answer never ends by itself.
 */
type Stop =
  | "quota"
  | "throw"
  | "cancel at start"
  | "cancel at question"
  | "cancel at last request"
  | "cancel in code"
  | "terminate"
  | "hold";

/** How a second run follows. `rerun` has a new id, `rerun in place` is a start with `onFailed: "rerun"`. */
type Remedy = "rerun" | "rerun in place" | "rerun from" | "restart" | "reset to start" | "reset to last task";

export interface Job {
  id: string;
  kind: Kind;
  live: boolean;
  /** Reads history alone, the provider as well, or both with a new connection every few events. */
  watcher: (typeof WATCHERS)[number];
  stop?: Stop;
  cancelDelayMs: number;
  remedy?: Remedy;
  /** The remedy waits for the next deploy, if one is still to come. */
  afterDeploy?: boolean;
  /** It runs after all the others and all the blows. */
  calm?: boolean;
}

/** The stage that `rerun from` names, and the stages that are thereby run afresh. */
export const RERUN_FROM: Partial<Record<Kind, { from: string; renews: string[] }>> = {
  graph: { from: "outline", renews: ["outline", "essay"] },
  tools: { from: "act", renews: ["act"] },
  map: { from: "each/note", renews: ["note"] },
  order: { from: "charge", renews: ["charge", "receipt"] },
  refunds: { from: "assist", renews: ["assist"] },
  revised: { from: "revise", renews: ["revise"] },
  refine: { from: "refine/redo", renews: ["redo", "close"] },
  booking: { from: "confirm", renews: ["confirm"] },
  payroll: { from: "each/pay", renews: ["pay", "summary"] },
};

const CANCELS: Stop[] = ["cancel at start", "cancel at last request", "cancel at last request", "terminate"];
const REMEDIES: Remedy[] = [
  "rerun",
  "rerun",
  "rerun in place",
  "rerun from",
  "restart",
  "reset to start",
  "reset to last task",
];

function stopsBefore(remedy: Remedy, kind: Kind): Stop[] {
  const failures: Stop[] = kind === "order" || kind === "payroll" ? ["quota", "throw"] : ["quota"];
  if (remedy === "reset to last task") return ["hold"];
  if (remedy === "reset to start") return [...failures, "hold"];
  const asks = kind === "order" || kind === "refunds" || kind === "revised";
  return [...failures, "cancel at last request", ...(asks ? (["cancel at question"] as const) : [])];
}

export function planJobs(dice: Dice, count: number): Job[] {
  // Dealt like cards, so that even a short run has every kind and every remedy.
  const deal = <T>(label: string, cards: readonly T[], n: number) =>
    dice.shuffle(`${label} ${Math.floor(n / cards.length)}`, cards)[n % cards.length];
  let eligible = 0;

  return Array.from({ length: count }, (_, n): Job => {
    const dealt = deal("kinds", KINDS, n);
    const kind = dealt === "refunds" && dice.chance(`revised ${n}`, 0.4) ? "revised" : dealt;
    const job = {
      id: `run-${n}`,
      kind,
      live: dice.chance(`live ${n}`, 0.3),
      watcher: dice.pick(`watcher ${n}`, WATCHERS),
      cancelDelayMs: dice.between(`cancel delay ${n}`, 0, 1_000),
    };
    if (kind in RERUN_FROM && ++eligible % 4 === 1) {
      const card = deal("remedies", REMEDIES, Math.floor(eligible / 4));
      // A map's answers are in its children, which a reset of the parent's last task does not touch.
      const forMap = kind === "map" && card === "reset to last task" ? "reset to start" : card;
      // A reset after an undo is refused, and one before it would drop the event that was sent.
      const remedy = kind === "booking" && card.startsWith("reset") ? "rerun" : forMap;
      const stops = stopsBefore(remedy, kind).filter((stop) => kind !== "map" || stop !== "hold");
      const stop = dice.pick(`stop ${n}`, stops);
      return { ...job, stop, remedy, afterDeploy: stop !== "hold" && dice.chance(`after deploy ${n}`, 0.5) };
    }
    if (kind === "graph" && dice.chance(`cancel in code ${n}`, 0.1)) return { ...job, stop: "cancel in code" };
    return dice.chance(`cancel ${n}`, 0.15) ? { ...job, stop: dice.pick(`stop ${n}`, CANCELS) } : job;
  });
}

/** The storm keeps every core busy, so how soon a stop arrives is judged by these. */
export const CALM_JOBS: Job[] = (
  ["terminate", ...Array(3).fill(["cancel at last request", "cancel in code"]).flat()] as Stop[]
).map((stop, n) => ({
  id: `calm-${n}`,
  kind: "graph",
  live: false,
  watcher: "history",
  cancelDelayMs: 500,
  stop,
  calm: true,
}));
