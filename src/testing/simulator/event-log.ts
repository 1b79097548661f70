/** Events that a reader can join at any point: first those that it missed, then each new one as it is added. */
export class EventLog<Event> {
  private readonly events: Event[] = [];
  private readonly readers = new Set<Reader<Event>>();
  private ended = false;

  add(event: Event): void {
    const index = this.events.push(event) - 1;
    for (const reader of this.readers) reader.event(event, index);
  }

  end(): void {
    this.ended = true;
    for (const reader of this.readers) reader.end();
    this.readers.clear();
  }

  /** Gives the function that stops the reading. */
  read(reader: Reader<Event>): () => void {
    for (const [index, event] of this.events.entries()) reader.event(event, index);
    if (this.ended) reader.end();
    else this.readers.add(reader);
    return () => this.readers.delete(reader);
  }
}

interface Reader<Event> {
  event(event: Event, index: number): void;
  end(): void;
}
