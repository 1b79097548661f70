import { addAbortListener } from "node:events";
import { basename } from "node:path";
import { wellFormed } from "../protocol/text.js";
import type { Message } from "../protocol/transcript.js";
import { builtInModel, type ModelOptions } from "./built-in-model.js";
import { looksGenerated } from "./credentials.js";
import type { TypedModel } from "./model.js";
import { ModelError } from "./model-error.js";
import { schemaInWords } from "./portable/schema.js";
import type { Round, RoundRequest } from "./round.js";
import { invalidRequest } from "./round-request.js";
import type { Secrets } from "./secrets.js";

export interface CommandOptions extends ModelOptions {
  /** The model's name in events. Default: the program's file name. */
  name?: string;
  cwd?: string;
  /** Added to the worker's own environment. */
  env?: Record<string, string>;
  /** The program is stopped when it has written more. Default 1,000,000. */
  maxOutputBytes?: number;
}

const CREDENTIAL_VARIABLE = /((API|ACCESS|SECRET|PRIVATE)_?KEY|TOKEN|SECRET|PASSWORD)$/i;
const KEY_VARIABLE = /(^|_)KEY$/i;
const STDERR_KEPT = 20_000;
const STDERR_LINES = 5;

/** A local program as the model. It is run without a shell, reads the prompt on stdin and writes the answer to stdout. */
export function command(argv: readonly string[], options: CommandOptions = {}): TypedModel {
  const [program, ...args]: readonly string[] = Array.isArray(argv) ? argv : [];
  if (!program) throw new TypeError('command() takes a program and its arguments, such as ["ollama", "run", "qwen3"].');
  const { name = basename(program), concurrency, env, maxOutputBytes = 1_000_000 } = options;
  if (!(maxOutputBytes > 0)) throw new TypeError(`Model "${name}": maxOutputBytes must be more than 0.`);
  return builtInModel({
    name,
    vendor: "command",
    concurrency,
    round: (request) => run(program, args, { ...options, maxOutputBytes }, request),
    secrets: () => secretsIn({ ...process.env, ...env }),
  });
}

/**
 * A variable such as SORT_KEY may hold a word that belongs in a true answer. Unless its value looks generated, it is
 * listed without its name, and so is taken only out of errors.
 */
function secretsIn(env: NodeJS.ProcessEnv): Secrets {
  return Object.entries(env).flatMap(([variable, value]): Secrets => {
    if (CREDENTIAL_VARIABLE.test(variable)) return [[variable, value]];
    return KEY_VARIABLE.test(variable) ? [[looksGenerated(value ?? "") ? variable : "", value]] : [];
  });
}

async function run(
  program: string,
  args: string[],
  { cwd, env, maxOutputBytes }: CommandOptions & { maxOutputBytes: number },
  request: RoundRequest,
): Promise<Round> {
  const { signal, onTextDelta } = request;
  const input = promptText(request);
  const { execa } = await import("execa");
  signal?.throwIfAborted();
  const child = execa(program, args, { input, cwd, env, cancelSignal: signal, buffer: false, reject: false });
  // The program's own children may hold its pipes open after it has been killed.
  using _closer = signal && addAbortListener(signal, () => [child.stdout, child.stderr].map((pipe) => pipe.destroy()));
  let stderr = "";
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
    stderr = (stderr + chunk).slice(-STDERR_KEPT);
  });

  let text = "";
  let bytes = 0;
  for await (const chunk of child.stdout.setEncoding("utf8")) {
    bytes += Buffer.byteLength(chunk);
    if (bytes > maxOutputBytes) {
      throw new ModelError("truncated", `${program} wrote more than maxOutputBytes (${maxOutputBytes}).`, { text });
    }
    text += chunk;
    onTextDelta?.(chunk);
  }

  const { failed, exitCode, signal: killedBy, code } = await child;
  if (!failed) return { text, toolCalls: [], stop: "done" };
  if (child.pid === undefined) {
    const message = `${program} could not be started (${code}). Check that it is installed where the worker runs.`;
    throw new ModelError("model_not_found", message, { billed: false });
  }
  const ending = killedBy ? `was killed by ${killedBy}` : `exited with code ${exitCode}`;
  const said = wellFormed(stderr).trim().split("\n").slice(-STDERR_LINES).join("\n");
  throw new ModelError("transient", `${program} ${ending}${said ? `: ${said}` : "."}`, { text });
}

/** A lone user message goes as it is. Anything more goes as a transcript with a label before each turn. */
function promptText({ systemPrompt, messages, functions, hostedTools, jsonSchema }: RoundRequest): string {
  if (functions.length + hostedTools.length > 0) throw invalidRequest("A command() model cannot use tools.");
  const turns: Message[] = systemPrompt ? [{ role: "system", content: systemPrompt }, ...messages] : messages;
  const blocks = turns.map((turn) => (turns.length > 1 ? `${turn.role}: ${textOf(turn)}` : textOf(turn)));
  if (jsonSchema) blocks.push(schemaInWords(jsonSchema));
  return blocks.join("\n\n");
}

function textOf({ content }: Message): string {
  if (typeof content === "string") return content;
  const texts = content.map((part) => {
    if (part.type !== "text") throw invalidRequest("A command() model reads only text, not images or files.");
    return part.text;
  });
  return texts.join("\n");
}
