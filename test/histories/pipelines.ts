// The runs whose histories are saved in this folder. Between them they use every kind of stage and ending.
import {
  approvalStage,
  eventStage,
  input,
  llmStage,
  loopStage,
  mapStage,
  oneOf,
  openai,
  optional,
  pipeline,
  pipelineStage,
  StageError,
  sleepStage,
  stage,
  tool,
} from "restage";
import { z } from "zod";

const text = input(z.string().trim());
const define = (id, output) => pipeline(id, { version: "1", input: text, output });
const ask = (id, options = {}) => llmStage(id, { model: openai("m"), prompt: id, ...options });
const size = stage("size", { local: true, needs: { text }, run: ({ text }) => text.length });
const child = define("child", size);
const nothing = { description: "", input: z.object({}), run: () => "done" };

export const everything = define("everything", {
  size,
  flaky: stage("flaky", {
    retry: { initialInterval: 1 },
    run: (_, { attempt }) => (attempt > 1 ? attempt : Promise.reject(new Error("Not yet."))),
  }),
  large: stage("large", {
    needs: { made: stage("made", { run: () => "x".repeat(70_000) }) },
    run: ({ made }) => made.length,
  }),
  skipped: optional(stage("skipped", { when: () => false, run: () => 1 })),
  broken: optional(stage("broken", { run: () => Promise.reject(new StageError("No.")) })),
  sorted: ask("sorted", { model: [openai("broke"), openai("m")], output: z.object({ n: z.number() }) }),
  agent: ask("agent", { tools: [tool("look", nothing), tool("refund", { ...nothing, approval: true })] }),
  sub: pipelineStage("sub", { pipeline: child, input: () => "a" }),
  few: mapStage("few", { pipeline: child, items: () => ["a", "bb"] }),
  many: mapStage("many", { pipeline: child, items: () => Array(101).fill("a") }),
  ok: approvalStage("ok", { question: "Well?", answer: z.boolean() }),
  late: optional(approvalStage("late", { question: "Well?", answer: z.boolean(), timeout: 1 })),
});

export const single = define("single", ask("write"));

const times = (count, make) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`s${n}`, make(`s${n}`, n)]));
const length = stage("length", { needs: { text }, run: ({ text }) => text.length });

/** Each part sends enough bytes at once for the task gate to set a timer, and where it falls depends on their sizes. */
const wide = stage("wide", {
  needs: times(140, (id) => stage(id, { needs: { text }, run: () => 1 })),
  run: () => "x".repeat(14_000),
});
const locals = stage("locals", {
  needs: times(14, (id) => stage(`local-${id}`, { needs: { wide }, local: true, run: () => "y".repeat(160_000) })),
  when: () => false,
  run: () => 1,
});
export const gated = define("gated", {
  locals: optional(locals),
  items: mapStage("items", {
    needs: { wide },
    pipeline: define("measure", length),
    concurrency: 40,
    items: () => Array.from({ length: 40 }, (_, n) => `${n}`.padEnd(60_000, "z")),
  }),
  busy: ask("busy", { needs: { wide }, tools: [tool("look", nothing)] }),
});

/** The budget runs out among the children, who tell their parent, which tells the others. */
export const spender = define(
  "spender",
  mapStage("each", {
    pipeline: define("twice", ask("second", { needs: { first: ask("first") } })),
    items: () => [..."abcd"],
  }),
);

/** A required stage fails while its siblings go on, and one of those cannot matter any more. */
export const doomed = define("doomed", {
  broken: stage("broken", { run: () => Promise.reject(new StageError("No.")) }),
  each: mapStage("each", { pipeline: child, concurrency: 1, items: () => [..."abc"] }),
  agent: ask("slow-agent", { tools: [tool("look", nothing)] }),
});

export const asking = define("asking", {
  agent: ask("agent", { tools: [tool("look", nothing), tool("refund", { ...nothing, approval: true })] }),
  ok: approvalStage("ok", { question: "Well?", answer: z.boolean() }),
});

const booked = (id, needs) => stage(id, { needs, run: () => id, undo: () => {} });
const paid = define("paid", booked("book", { paid: eventStage("paid", { schema: z.number() }) }));
const flowParts = {
  branch: oneOf(stage("no", { when: () => false, run: () => 0 }), booked("yes", {})),
  loop: loopStage("loop", {
    pipeline: child,
    input: (_, last) => "a".repeat((last ?? 0) + 1),
    until: (size) => size > 1,
    maxRounds: 3,
  }),
  nap: sleepStage("nap", { for: 10 }),
  unpaid: optional(eventStage("unpaid", { schema: z.number(), timeout: 1 })),
  inner: pipelineStage("inner", { pipeline: paid, input: () => "" }),
};

/** It fails at its end, and undoes a stage of its own and one of a child. */
export const flow = define(
  "flow",
  stage("last", { needs: flowParts, run: () => Promise.reject(new StageError("No.")) }),
);

export const sleeper = define("sleeper", {
  nap: sleepStage("nap", { for: "90 days" }),
  paid: eventStage("paid", { schema: z.number(), timeout: "90 days" }),
});
