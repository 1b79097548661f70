// How work, models and child runs are known. docs/architecture.md has the table.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";
import { jsonBytes } from "./json.js";
import { clip } from "./text.js";

/** What a run's idempotency keys are made from. A rerun or a restart inherits it. */
export interface Lineage {
  /** The Temporal run id of the first run that did this work. */
  origin: string;
  /** What comes before a stage's id: nothing in a root run, and in a child the stages and items that lead to it. */
  path: string;
  /** A stage's id is listed once for each time that `from` or an undo has renewed its key. */
  renewals: string[];
}

/** The values whose hash is a stage's idempotency key. */
export type StageIdentity = [origin: string, path: string, renewals?: number];

export function newLineage(origin: string): Lineage {
  return { origin, path: "", renewals: [] };
}

/** Until it is renewed, a root stage's identity is the one that format 1 gave it, so a rerun keeps that key. */
export function stageIdentity({ origin, path, renewals }: Lineage, stage: string): StageIdentity {
  const count = renewals.filter((id) => id === stage).length;
  return count === 0 ? [origin, path + stage] : [origin, path + stage, count];
}

/** The lineage of a child that no earlier run had. */
export function childLineage({ lineage, stage, item, round }: ChildPlace): Lineage {
  const [origin, path, renewals] = stageIdentity(lineage, stage);
  const which = item ?? round;
  return {
    origin,
    path: `${path}${which === undefined ? "" : `[${which}]`}${renewals ? `*${renewals}` : ""}/`,
    renewals: [],
  };
}

/** An earlier run of the same work. */
export interface RerunSource {
  workflowId: string;
  runId?: string;
  /** Its `childScope`. */
  scope: string;
  /** The stage that was to be run afresh, with all that follows it. It may lie in a child: `each[3]/draft`. */
  from?: string;
  /** The run after it kept its idempotency keys, but took no result from it or from any run before it. */
  restart?: boolean;
  // Planning sets the rest, by comparing the earlier run with the new one.
  /** It, or a run above it, had another pipeline or version. Its code's results are reused only for the same source. */
  otherVersion?: boolean;
  /** It is a child that had another input, so what a person said in it no longer counts. */
  otherInput?: boolean;
  /** It holds the simulator's answers, and the new run is real. Nothing is taken from it. */
  madeUp?: boolean;
  /** It is the same child before a reset of its parent. A reset runs code again, so only model answers are taken. */
  beforeReset?: boolean;
  /** Its root run completed, so what it did is never undone. */
  completed?: boolean;
}

/** Where people find a run: under the id of its root, and then by labels such as `review` and `each[3]`. */
export interface RunAddress {
  rootId: string;
  labels: string[];
  /** The root's Temporal run id. */
  rootRunId: string;
  /** The Temporal run id of the closed run that last had the root's id, if whoever started this one knew it. */
  previousRunId?: string;
}

/** What a parent tells a child about itself. Planning works out the child's own lineage and sources from it. */
export interface ChildPlace {
  stage: string;
  /** For a map item: the hash of its input, and which copy of that input it is. For a sub-agent: its call's key. */
  item?: string;
  /** For a sub-agent: the workflow ids of the children that the same run has had under that key, newest first. */
  call?: { earlierTries: string[] };
  /** For a round of a loop: its number, from 0. */
  round?: number;
  /** The earlier runs of the root, whose histories say what has been undone. */
  rootSources?: RerunSource[];
  lineage: Lineage;
  /** The earlier runs of the parent that the stage may take results from. */
  sources: RerunSource[];
  address: RunAddress;
  /** Set when a run above the child has been reset, so that the child's workflow id may have had a run already. */
  afterReset?: boolean;
  /** Set when the child's input was made from the simulator's answers. */
  madeUp?: boolean;
}

/** The model that made a request. Format 1 recorded only its name and position. */
export interface ModelRef {
  name: string;
  /** Its position in the stage's list at the time. It decides only between models that nothing else tells apart. */
  index: number;
  provider?: string;
  /** Hashes of the server's address and, with `salt`, of the credentials. */
  endpoint?: string;
  key?: string;
  salt?: string;
  simulated?: boolean;
}

/** Whether a run is a row of a batch, or below one. A child's workflow id begins with its root's. */
export function isOfBatch(workflowId: string): boolean {
  return /^batch-[0-9a-f]{12}-/.test(workflowId);
}

/** The start of the workflow ids of a run's children. `firstRunId` keeps apart the runs that share a workflow id. */
export function childScope(workflowId: string, firstRunId: string, isChild: boolean): string {
  return isChild ? workflowId : `${workflowId}@${firstRunId.slice(-8)}`;
}

/**
 * A child's workflow id. Temporal takes 1,000 bytes, and 255 characters on PostgreSQL, so a long scope is cut and
 * hashed. Format 1 runs have children with longer ids, and keep to the limit that they were started under.
 */
export function childWorkflowId(scope: string, label: string, format: number): string {
  const id = `${scope}/${label}`;
  const fits = format === 1 ? jsonBytes(id) - 2 <= 1_000 : id.length <= 255;
  return fits ? id : `${clip(scope, 100)}~${bytesToHex(sha256(utf8ToBytes(scope))).slice(0, 24)}/${label}`;
}

/** The workflow id of the descendant that these labels lead to, given the scope of the run's own children. */
export function descendantId(scope: string, labels: string[], format: number): string {
  return labels.reduce((parent, label) => childWorkflowId(parent, label, format), scope);
}
