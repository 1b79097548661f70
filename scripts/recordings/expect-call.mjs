import assert from "node:assert/strict";
import { z } from "zod";

export const equal = assert.deepEqual;
export const tool = (name, shape, run) => ({ type: "function", name, description: name, input: z.object(shape), run });

/** A call's response or error, with the chunks that it passed on and its usage as [input, output]. */
async function call(model, request) {
  const deltas = [];
  const thoughts = [];
  const cited = [];
  const callbacks = {
    onTextDelta: (delta) => deltas.push(delta),
    onReasoningDelta: (delta) => thoughts.push(delta),
    onCitation: (citation) => cited.push(citation),
    signal: AbortSignal.timeout(20_000),
  };
  const outcome = await model.respond({ userMessage: "Hello", ...callbacks, ...request }).catch((error) => error);
  if (!(outcome instanceof Error))
    equal([thoughts.join(""), cited], [outcome.reasoning ?? "", outcome.citations ?? []]);
  const { tokenUsage } = outcome;
  return { ...outcome, message: outcome.message, deltas, usage: tokenUsage && [tokenUsage.input, tokenUsage.output] };
}

/** Checks the fields of `expected`, each against a value or a regular expression. */
export async function expectCall(model, request, expected) {
  const outcome = await call(model, request);
  if (!expected.code) equal(outcome.message, undefined);
  for (const [field, wanted] of Object.entries(expected)) {
    if (wanted instanceof RegExp) assert.match(outcome[field], wanted);
    else equal({ [field]: outcome[field] }, { [field]: wanted });
  }
  return outcome;
}
