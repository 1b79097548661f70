import { encode } from "eventsource-encoder";

/** Proxies close a connection that stays silent. */
const KEEPALIVE_MS = 15_000;

export const SSE_HEADERS = { "content-type": "text/event-stream", "x-accel-buffering": "no" };

/** Frames of server-sent events, read no faster than the browser takes them, and only for as long as it is there. */
export class FrameReader {
  private readonly reading = new AbortController();
  private readonly frames: AsyncGenerator<string>;
  private pending?: Promise<IteratorResult<string>>;

  /** `requestSignal` fires when the browser has gone. */
  constructor(
    open: (signal: AbortSignal) => AsyncGenerator<string>,
    private readonly requestSignal: AbortSignal | undefined,
  ) {
    this.frames = open(this.reading.signal);
    if (requestSignal?.aborted) this.reading.abort();
    requestSignal?.addEventListener("abort", this.stop);
  }

  get isStopped(): boolean {
    return this.reading.signal.aborted;
  }

  /** The next frame: a comment if none comes in time, and nothing at the end or once the browser has gone. */
  async next(patienceMs: number): Promise<string | undefined> {
    let timer: NodeJS.Timeout | undefined;
    const silence = new Promise<void>((resolve) => {
      timer = setTimeout(resolve, patienceMs);
    });
    try {
      this.pending ??= this.frames.next();
      const next = await Promise.race([this.pending, silence]);
      if (!next) return encode({ comment: "waiting" });
      this.pending = undefined;
      return next.done ? undefined : next.value;
    } catch (error) {
      if (this.isStopped) return undefined;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** A response's body: `first`, and then the frames that are left. */
  body(first: string): ReadableStream<Uint8Array> {
    const text = new ReadableStream<string>({
      start: (controller) => controller.enqueue(first),
      pull: async (controller) => {
        const frame = await this.next(KEEPALIVE_MS);
        if (frame === undefined) controller.close();
        else controller.enqueue(frame);
      },
      cancel: this.stop,
    });
    return text.pipeThrough(new TextEncoderStream());
  }

  private readonly stop = async (): Promise<void> => {
    this.requestSignal?.removeEventListener("abort", this.stop);
    this.reading.abort();
    await this.frames.return("");
  };
}
