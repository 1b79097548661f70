import { z } from "zod";
import { tokensIn } from "./ledger.js";
import type { BatchFaults } from "./options.js";

const MAX_LINES = 50_000;

const inputLine = z.object({
  custom_id: z.string().min(1),
  method: z.literal("POST"),
  url: z.string(),
  body: z.looseObject({ model: z.string().min(1) }),
});

export type InputLine = z.infer<typeof inputLine>;

/** Why a whole batch fails. `line` counts from 1. */
export interface BatchProblem {
  code: string;
  message: string;
  param: string | null;
  line: number | null;
}

export interface BatchInput {
  lines: InputLine[];
  problems: BatchProblem[];
  /** An estimate, for the cap on queued tokens. */
  tokens: number;
}

export function wholeBatchProblem(code: string, message: string): BatchProblem {
  return { code, message, param: null, line: null };
}

/** Reads an input file and finds every line that fails it. */
export function readBatchInput(content: Buffer, endpoint: string, faults: BatchFaults): BatchInput {
  const texts = content.toString().split("\n");
  if (texts.at(-1) === "") texts.pop();
  const input: BatchInput = { lines: [], problems: [], tokens: 0 };
  const ids = new Set<string>();
  for (const [index, text] of texts.entries()) {
    const refuse = (code: string, message: string, param: string | null = null): void => {
      input.problems.push({ code, message, param, line: index + 1 });
    };
    const json = parseOrUndefined(text);
    const { data: line, error } = inputLine.safeParse(json);
    if (json === undefined) refuse("invalid_json_line", "This line is not JSON.");
    else if (!line) refuse("invalid_request", z.prettifyError(error), error.issues[0]?.path.join("."));
    else {
      const { custom_id, url, body } = line;
      const model = input.lines[0]?.body.model ?? body.model;
      if (ids.has(custom_id)) refuse("duplicate_custom_id", "An earlier line has this custom_id.", "custom_id");
      else if (url !== endpoint) refuse("invalid_url", `The batch's endpoint is ${endpoint}.`, "url");
      else if (body.model !== model) refuse("mismatched_model", `The batch's model is ${model}.`, "body.model");
      else if (faults.unknownModels?.includes(model))
        refuse("model_not_found", `${model} takes no batches.`, "body.model");
      else if (body.stream) refuse("streaming_unsupported", "A batch cannot be streamed.", "body.stream");
      else if (searchesWeb(body.tools))
        refuse("web_search_unsupported", "A batch cannot search the web.", "body.tools");
      else if (faults.invalidLine?.(body)) refuse("invalid_request", "This line is not valid.");
      ids.add(custom_id);
      input.lines.push(line);
      input.tokens += tokensIn(JSON.stringify(body).length);
    }
  }
  const { maxLines = MAX_LINES } = faults;
  if (texts.length === 0) input.problems.push(wholeBatchProblem("empty_file", "The file has no lines."));
  if (texts.length > maxLines) {
    input.problems.push(wholeBatchProblem("request_limit_exceeded", `A batch may have ${maxLines} lines at most.`));
  }
  return input;
}

function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function searchesWeb(tools: unknown): boolean {
  return Array.isArray(tools) && tools.some((tool) => String(tool?.type).startsWith("web_search"));
}
