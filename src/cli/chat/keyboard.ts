import { EventEmitter, once } from "node:events";
import { clearScreenDown, createInterface, cursorTo, type Interface, moveCursor } from "node:readline";

/** Under `npx` one Ctrl-C arrives as two signals, this close together at most. */
const ECHO_MS = 250;

/** The user's side of a chat: lines from a terminal or a pipe, Ctrl-C, and the wish to leave. */
export class Keyboard implements Disposable {
  readonly isTerminal = process.stdin.isTTY === true;
  /** Set when Ctrl-C or SIGTERM is why the user left. */
  wasInterrupted = false;

  private readonly leaving = new AbortController();
  private readonly readline: Interface;
  private readonly changes = new EventEmitter();
  private readonly lines: string[] = [];
  private hasEnded = false;
  private isPrompting = false;
  private onInterrupt?: () => void;

  constructor() {
    const { stdin: input, stderr } = process;
    this.readline = createInterface(this.isTerminal ? { input, output: stderr, prompt: "" } : { input });
    this.readline.on("line", (line) => {
      this.lines.push(line);
      this.changes.emit("change");
    });
    this.readline.on("close", () => {
      this.hasEnded = true;
      // The end of a pipe only means that no more lines follow. Ctrl-D means now.
      if (this.isTerminal) this.leaving.abort();
      this.changes.emit("change");
    });
    this.readline.on("SIGINT", () => this.interrupt());
    let signalledAt = 0;
    process.on("SIGINT", () => {
      if (Date.now() - signalledAt < ECHO_MS) return;
      signalledAt = Date.now();
      this.interrupt();
    });
    process.on("SIGTERM", () => this.leave());
  }

  /** Aborts when the user leaves. */
  get left(): AbortSignal {
    return this.leaving.signal;
  }

  /** The next Ctrl-C calls `listener`. Any other leaves. */
  takeNextInterrupt(listener: () => void): Disposable {
    this.onInterrupt = listener;
    return { [Symbol.dispose]: () => (this.onInterrupt = undefined) };
  }

  /** The next line, or nothing at the end of the input. */
  message(prompt: string): Promise<string | undefined> {
    return this.read(prompt, 0, this.left);
  }

  /** Like `message`, but what was typed before the question appeared is no answer to it, and stays in line. */
  reply(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    return this.read(prompt, this.isTerminal ? this.lines.length : 0, AbortSignal.any([signal, this.left]));
  }

  /** Lets `print` write whole lines above a prompt that is open. */
  above(print: () => void): void {
    if (this.isPrompting) this.erasePrompt();
    print();
    if (this.isPrompting) this.readline.prompt(true);
  }

  [Symbol.dispose](): void {
    this.readline.close();
  }

  private async read(prompt: string, index: number, signal: AbortSignal): Promise<string | undefined> {
    const isWaiting = (): boolean => this.lines.length <= index && !this.hasEnded && !signal.aborted;
    this.isPrompting = this.isTerminal && isWaiting();
    if (this.isPrompting) {
      this.readline.setPrompt(prompt);
      this.readline.prompt(true);
    }
    while (isWaiting()) await once(this.changes, "change", { signal }).catch(() => undefined);
    const [line] = signal.aborted ? [] : this.lines.splice(index, 1);
    if (this.isPrompting && line === undefined) this.erasePrompt();
    this.isPrompting = false;
    this.readline.setPrompt("");
    return line;
  }

  private erasePrompt(): void {
    if (!this.readline.terminal) return;
    moveCursor(process.stderr, 0, -this.readline.getCursorPos().rows);
    cursorTo(process.stderr, 0);
    clearScreenDown(process.stderr);
  }

  private interrupt(): void {
    const listener = this.onInterrupt ?? (() => this.leave());
    this.onInterrupt = undefined;
    listener();
  }

  private leave(): void {
    this.wasInterrupted = true;
    this.leaving.abort();
  }
}
