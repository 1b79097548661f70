import { randomUUID } from "node:crypto";
import { connect, type Run, type Session, type Tags } from "../../client/index.js";
import { type Ending, followTurn } from "../chat/follow-turn.js";
import { Keyboard } from "../chat/keyboard.js";
import { Transcript } from "../chat/transcript.js";
import { EXIT } from "../exit-codes.js";
import { whenAborted } from "../interruption.js";
import { shellWord } from "../terminal/plain-text.js";

/** How many earlier turns are shown when a session is continued. */
const RECALLED_TURNS = 3;

interface ChatOptions {
  session?: string;
  tag?: Tags;
  tokenBudget?: number;
}

export async function chat(pipeline: string, options: ChatOptions): Promise<number> {
  const { session: id = randomUUID(), tag: tags, tokenBudget } = options;
  using keyboard = new Keyboard();
  const transcript = new Transcript(keyboard);
  await using client = await connect({ onNoWorker: (message) => transcript.alert(message) });
  const session = client.session(pipeline, id, { tags, tokenBudget });
  transcript.note(`Session ${id}${keyboard.isTerminal ? ". Ctrl-C stops an answer, and Ctrl-D leaves." : ""}`);

  const endings: Ending[] = [];
  // Leaving does not wait for a session that no worker serves.
  await Promise.race([converse(session, keyboard, transcript, endings), whenAborted(keyboard.left)]);
  if (endings.at(-1) === "left") transcript.note("The turn had not ended.");
  const tagged = Object.entries(tags ?? {}).flatMap(([name, value]) => ["--tag", `${name}=${value}`]);
  const again = ["restage", "chat", pipeline, "--session", id, ...tagged].map(shellWord).join(" ");
  if (endings.length > 0) transcript.note(`Go on with: ${again}`);

  if (keyboard.wasInterrupted) return EXIT.interrupted;
  const isWhole = endings.every((ending) => ending === "completed" || ending === "simulated");
  return isWhole || keyboard.isTerminal ? EXIT.ok : EXIT.runFailed;
}

/** Picks up where the session stands, and then sends a line at a time. `endings` tells at any moment how each turn went. */
async function converse(
  session: Session,
  keyboard: Keyboard,
  transcript: Transcript,
  endings: Ending[],
): Promise<void> {
  async function follow(sending: Promise<Run>): Promise<Ending> {
    const index = endings.push("left") - 1;
    const ending = await followTurn(sending, keyboard, transcript);
    if (ending === "simulated" && !endings.includes(ending)) {
      transcript.note("This answer is simulated: no model was asked, and its text is made up.");
    }
    endings[index] = ending;
    return ending;
  }

  const { turns, open } = await session.view({ last: RECALLED_TURNS });
  for (const turn of turns) transcript.recall(turn);
  for (const { text, runId } of open) {
    transcript.question(text);
    if ((await follow(Promise.resolve(session.run(runId, { isOpen: true })))) === "left") return;
  }
  for (;;) {
    const line = await keyboard.message(transcript.prompt);
    if (line === undefined) return;
    if (line.trim() && (await follow(session.send(line))) === "left") return;
  }
}
