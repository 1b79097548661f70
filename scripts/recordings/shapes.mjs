// Has the simulator say what each recording said, and compares the order of events and the fields of each.
import assert from "node:assert/strict";
import { startSimulator } from "restage/testing";
import { valuesOf } from "./replay.mjs";

/** These repeat the request, so their insides are the sender's. */
const ECHOED = new Set(["tools", "format", "metadata", "reasoning", "prompt_cache_options"]);
const TYPED = ["type", "object"];

/** Every object in a value, with its kind: its own type, or else its place in its parent. */
function* objectsIn(value, place) {
  if (Array.isArray(value)) for (const item of value) yield* objectsIn(item, place);
  else if (value && typeof value === "object") {
    const own = place.endsWith(".error") ? undefined : TYPED.map((field) => value[field]).find(Boolean);
    const kind = own ?? place;
    yield [kind, value];
    for (const [field, child] of Object.entries(value))
      if (!ECHOED.has(field)) yield* objectsIn(child, `${kind}.${field}`);
  }
}

const typeOf = (value) => (Array.isArray(value) ? "array" : typeof value);

/** For each kind of object in the recordings: the types seen in each field, and the fields that it always has. */
export function learnShapes(values) {
  const shapes = new Map();
  for (const [kind, object] of objectsIn(values, "body")) {
    const shape = shapes.get(kind) ?? { types: new Map(), always: Object.keys(object) };
    shape.always = shape.always.filter((field) => field in object);
    for (const [field, value] of Object.entries(object)) {
      if (!shape.types.has(field)) shape.types.set(field, new Set());
      if (value !== null) shape.types.get(field).add(typeOf(value));
    }
    shapes.set(kind, shape);
  }
  return shapes;
}

export function differences(values, shapes) {
  const found = new Set();
  for (const [kind, object] of objectsIn(values, "body")) {
    const shape = shapes.get(kind);
    if (!shape) found.add(`no recording has a ${kind}`);
    for (const field of shape?.always ?? []) if (!(field in object)) found.add(`${kind} lacks ${field}`);
    for (const [field, value] of shape ? Object.entries(object) : []) {
      const types = shape.types.get(field);
      if (!types) found.add(`no recorded ${kind} has ${field}`);
      else if (value !== null && types.size > 0 && !types.has(typeOf(value)))
        found.add(`${kind}.${field} has another type`);
    }
  }
  return [...found];
}

/** The kinds of event in order, with repeats folded, since the number of chunks is free. */
function orderOf(values) {
  const kinds = values.map(({ type, object, choices, status, error }) => {
    if (choices) return choices.length === 0 ? "usage" : (choices[0].finish_reason ?? "delta");
    return type ?? (object ? `${object} ${status}` : `error ${error.code}`);
  });
  return kinds.filter((kind, index) => kind !== kinds[index - 1]);
}

function responsesReply(values) {
  const last = values.at(-1);
  const { output = [], error, incomplete_details, background } = last.response ?? last;
  const parts = (phase) =>
    output.filter((item) => (item.phase === "commentary") === phase).flatMap((item) => item.content ?? []);
  const reasoning = output.find(({ type }) => type === "reasoning");
  const calls = output.filter(({ type }) => type === "function_call");
  const reply = {
    text: parts(false)[0]?.text,
    refusal: parts(false)[0]?.refusal,
    commentary: parts(true)[0]?.text,
    reasoning: reasoning && (reasoning.summary[0]?.text ?? ""),
    toolCalls: calls.length > 0 ? calls : undefined,
    incomplete: incomplete_details?.reason,
    streamError: error ?? undefined,
  };
  const summary = reasoning?.summary.length > 0 ? { reasoning: { summary: "auto" } } : {};
  return { reply, body: { input: "Hello", background, include: ["reasoning.encrypted_content"], ...summary } };
}

function chatReply(values) {
  const choices = values.flatMap(({ choices }) => choices);
  const name = choices[0].delta.tool_calls?.[0].function.name;
  const said = name ? { toolCalls: [{ name, arguments: { country: "UK" } }] } : { text: "Some words." };
  return {
    reply: { ...said, incomplete: choices.at(-1).finish_reason === "length" ? "max_output_tokens" : undefined },
    body: { messages: [{ role: "user", content: "Hello" }], stream_options: { include_usage: true } },
  };
}

async function simulate({ request, response }) {
  const values = valuesOf(response);
  const { reply, body } = request.path.includes("/chat/") ? chatReply(values) : responsesReply(values);
  const sim = await startSimulator();
  try {
    sim.next(response.status === 200 ? reply : { httpError: { ...values[0].error, status: response.status } });
    const answer = await fetch(new URL(request.path, sim.url), {
      method: "POST",
      headers: { authorization: "Bearer any", "content-type": "application/json" },
      body: JSON.stringify({ model: "gpt-5.6", ...body, stream: response.contentType.includes("event-stream") }),
    });
    assert.equal(answer.status, response.status);
    return valuesOf({ contentType: answer.headers.get("content-type"), body: await answer.text() });
  } finally {
    await sim.close();
  }
}

/** A check for each recording that creates an OpenAI response or completion. */
export function* shapeChecks(recordings) {
  const fromOpenAI = [...recordings.values()].flat().filter(({ request }) => request.path !== "/v1/messages");
  const shapes = learnShapes(fromOpenAI.flatMap(({ response }) => valuesOf(response)));
  for (const [name, exchanges] of recordings) {
    const creates = exchanges.filter(({ request }) => /\/(responses|completions)$/.test(request.path));
    if (creates.length === 0) continue;
    yield [
      name,
      async () => {
        for (const exchange of creates) {
          const simulated = await simulate(exchange);
          assert.deepEqual(orderOf(simulated), orderOf(valuesOf(exchange.response)));
          assert.deepEqual(differences(simulated, shapes), []);
        }
      },
    ];
  }
}
