// Outside events, as a run keeps them for its own stages and for those of its children.
import { canonicalJson } from "./canonical-json.js";
import type { RerunSource } from "./identity.js";
import type { Plan } from "./plan.js";
import { renewedStages, stageOfPath } from "./reuse.js";

export interface SentEvent {
  /** The path of an `eventStage`: `paid`, or `each[3]/paid`. */
  name: string;
  value: unknown;
  /** Set when it was sent to an earlier run of the same work. */
  inherited?: boolean;
  /** The key of the map item that the path meant in that run. The item may now stand elsewhere. */
  item?: string;
}

/** The event that a signal's arguments hold. Only Restage's own workflows send the third. */
export function readEvent(name: unknown, value: unknown, origin?: unknown): SentEvent | undefined {
  const { inherited, item } = Object(origin);
  return typeof name === "string" ? { name, value: value ?? null, inherited, item } : undefined;
}

/** What a run's first activity says of its earlier runs. A group of a map's items has none. */
interface Inheritance {
  plan?: Plan;
  sources?: RerunSource[];
  inheritedEvents?: SentEvent[];
}

/** The events that count for a run, in order, each once. */
export class KeptEvents {
  readonly list: SentEvent[];
  private readonly received = new Set<string>();
  private readonly inherited: Set<string>;
  private readonly renewed: Set<string>;

  constructor({ plan, sources = [], inheritedEvents = [] }: Inheritance) {
    this.list = [...inheritedEvents];
    this.inherited = new Set(inheritedEvents.map(({ name, value }) => canonicalJson([name, value])));
    this.renewed = new Set(sources.flatMap(({ from }) => (plan ? [...renewedStages(plan, from)] : [])));
  }

  /** Says whether the event is new. A parent also passes on what a child's own earlier runs have had, or have discarded. */
  add(event: SentEvent): boolean {
    const { name, value, item, inherited } = event;
    const isKnown =
      inherited && (this.inherited.has(canonicalJson([name, value])) || this.renewed.has(stageOfPath(name)));
    const key = canonicalJson([name, value, item ?? null]);
    if (isKnown || this.received.has(key)) return false;
    this.received.add(key);
    this.list.push(event);
    return true;
  }
}

/** All the events that a run has kept. */
export function eventsKeptBy(run: Inheritance & { sentEvents: SentEvent[] }): SentEvent[] {
  const kept = new KeptEvents(run);
  for (const event of run.sentEvents) kept.add(event);
  return kept.list;
}
