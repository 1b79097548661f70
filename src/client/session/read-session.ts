import type { Pipeline } from "../../pipeline/definition.js";
import { OTHER_TAGS } from "../../protocol/session/admit.js";
import type { Turn } from "../../protocol/session/turn.js";
import type { Conversation, OpenTurn, Receipt } from "../../protocol/session/wire.js";
import { StageError } from "../../protocol/stage-error.js";
import { sameTags, type Tags } from "../../protocol/tags.js";
import { MEMO } from "../../protocol/wire.js";
import { ignoreNotFound } from "../open-runs.js";
import { polls, refusalError, type SessionLink } from "./session-link.js";

export interface SessionView {
  turns: Turn[];
  /** The messages that have no answer yet. A turn that is being regenerated is here, and not among `turns`. */
  open: OpenTurn[];
}

/** How long a reading waits for the session to record a turn that has ended, or a stop for its turn to end. */
const SETTLE_MS = 10_000;

/** Reads a session from its workflow and its store, for a handle that has these tags or has named none. */
export class SessionReader {
  constructor(
    private readonly link: SessionLink,
    private readonly pipeline: Pipeline | undefined,
    private readonly tags: Tags | undefined,
  ) {}

  /** With `last`, only so many turns are wanted. */
  async read(last: number | undefined): Promise<SessionView> {
    const held = await this.until(last, async ({ unread, open: [first] }) => !unread && !(await this.hasClosed(first)));
    const first = held?.tags && (held.turns[0]?.number ?? 0);
    const isWhole = first === 0 || (first !== undefined && last !== undefined);
    const stored = isWhole ? [] : await this.stored(first);
    const turns = [...stored, ...(held?.turns ?? [])].slice(last ? -last : 0);
    const open = [...new Map(held?.open.map((turn) => [turn.id, turn])).values()];
    return { turns: turns.filter((turn) => open.every(({ id }) => id !== turn.id)), open };
  }

  async checkTags(): Promise<void> {
    if (!this.tags) return;
    const shown = (await this.link.describe())?.memo?.[MEMO.tags];
    if (shown) this.refuseOtherTags(Object(shown));
    else await this.read(1);
  }

  /** Waits for a while until the session has recorded the turns that it was told to stop. */
  async untilStopped(): Promise<void> {
    await this.until(1, ({ unread, open }) => !unread && open.every(({ stopped }) => !stopped)).catch((error) => {
      // The stop is in the session's history, and the next worker will carry it out.
      if (!StageError.is(error) || error.code !== "no_worker") throw error;
    });
  }

  async receiptOfRun(runId: string, signal: AbortSignal): Promise<Receipt> {
    const held = await this.link.conversation(1, signal);
    return { state: held?.open.some((turn) => turn.runId === runId) ? "waiting" : "dropped", runId };
  }

  /** Reads the workflow until `isSettled` holds or time is up. */
  private async until(
    last: number | undefined,
    isSettled: (held: Conversation) => boolean | Promise<boolean>,
  ): Promise<Conversation | undefined> {
    const { backend } = this.link;
    const { signal, release } = backend.wait(undefined, backend);
    try {
      for await (const waitedMs of polls(signal)) {
        const held = await this.link.conversation(last, signal);
        this.refuseOtherTags(held?.tags);
        if (!held || waitedMs > SETTLE_MS || (await isSettled(held))) return held;
      }
    } finally {
      release();
    }
  }

  /** Whoever has seen a run end expects its messages, which the session records a moment later. */
  private async hasClosed(turn: OpenTurn | undefined): Promise<boolean> {
    const run = turn && this.link.backend.temporal.workflow.getHandle(turn.runId);
    const description = await run?.describe().catch(ignoreNotFound);
    return description !== undefined && description.status.name !== "RUNNING";
  }

  /** The store's turns, up to the first that the workflow holds. */
  private async stored(before = Number.POSITIVE_INFINITY): Promise<Turn[]> {
    const store = this.pipeline?.sessionStore;
    if (!store && Number.isFinite(before)) {
      const message = `The first ${before} turns of the session are in its pipeline's store. Give session() that pipeline, with its store.`;
      throw new StageError(message, { code: "store_unavailable" });
    }
    const { turns = [], tags } = (await store?.read(this.link.session)) ?? {};
    this.refuseOtherTags(tags);
    return turns.filter(({ number }) => number < before);
  }

  private refuseOtherTags(own: Tags | undefined): void {
    if (own && this.tags && !sameTags(own, this.tags)) throw refusalError(OTHER_TAGS);
  }
}
