import { EventEmitter, once } from "node:events";

/** A reader that keeps up can fall this far behind in a burst of text without being taken for a slow one. */
const MAX_EVENTS = 1_000;
/** A map can have a hundred children with a page of history each, and maps can be nested. */
const MAX_FIRST_PAGES = 10;

/** Counts the events that have been read and not yet taken, so that their sources can wait for a slow consumer. */
export class Backlog {
  private size = 0;
  private firstPages = 0;
  private readonly changes = new EventEmitter().setMaxListeners(0);

  /** True when a source that cannot wait should be stopped. */
  get full(): boolean {
    return this.size >= MAX_EVENTS;
  }

  add(): void {
    this.size++;
  }

  remove(): void {
    if (--this.size === 0) this.changes.emit("room");
  }

  /** Resolves once the consumer has taken every event so far. */
  async drained(signal: AbortSignal): Promise<void> {
    while (this.size > 0) await once(this.changes, "room", { signal });
  }

  /**
   * Fetches the first page of a history when the backlog is empty, and only a few such pages at a time. Later pages
   * cannot be rationed in this way, because a request for one stays open until its run has something new.
   */
  async fetchFirstPage<Page>(fetch: () => Promise<Page>, signal: AbortSignal): Promise<Page> {
    while (this.size > 0 || this.firstPages >= MAX_FIRST_PAGES) await once(this.changes, "room", { signal });
    this.firstPages++;
    try {
      return await fetch();
    } finally {
      // The page's events must be counted before the next history is let in.
      setImmediate(() => {
        this.firstPages--;
        this.changes.emit("room");
      });
    }
  }
}
