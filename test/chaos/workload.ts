// What the simulated model says to each run, and what the run must therefore do and return.
import { createHash } from "node:crypto";
import type { Reply, SimulatedRequest } from "restage/testing";
import type { Job } from "./jobs.js";

const WORDS = 10;
const REFUNDED = "refund 5 done";

/** The side effects of a run that completes. One that is listed twice is two pieces of work. */
export const WORK: Record<Job["kind"], string[]> = {
  graph: ["facts"],
  schema: [],
  tools: ["look up x", "look up y"],
  map: [],
  chat: [],
  order: ["charge"],
  refunds: ["refund 5", "refund 5"],
  revised: ["refund 5", "refund 5"],
  refine: [],
  // What can be undone is judged by `checkUndos`.
  booking: [],
  payroll: ["pay ann", "pay bob", "pay ann"],
  talk: [],
  errand: ["look up x", "look up y"],
};

/** The work that waits for a person, and what that person says to it. */
export const VERDICTS: Record<string, boolean> = { charge: true, "refund 5": true, "refund 5000": false };

export const jobIdOf = (request: SimulatedRequest) => request.user.split(" ")[0];

export const isSummary = ({ system }: SimulatedRequest) => system.startsWith("Summarise");

/** Each word is marked with the response that wrote it, so that text spliced from two cannot pass for one. */
export const unmarked = (text: string) => text.replaceAll(/#\d+/g, "");

function words(prompt: string, mark = "") {
  const digest = createHash("sha256").update(unmarked(prompt)).digest("hex").slice(0, 6);
  return Array.from({ length: WORDS }, (_, n) => `${digest}-${n}${mark} `);
}

/** A run's output without its marks. For a chat it is the `content`. */
export function expectedOutput({ id, kind }: Job, version: string | undefined): unknown {
  const answer = (prompt: string) => words(`${id} ${prompt}`).join("");
  return {
    graph: answer(`facts done ${answer("outline")} essay`),
    schema: { team: "billing", reason: answer("sort") },
    tools: answer("act look up x done look up y done"),
    map: [answer("a note"), answer("b note")],
    chat: answer("please"),
    order: { quote: answer("quote"), receipt: answer("charge done receipt"), stamp: version },
    refunds: answer(`assist denied ${REFUNDED} ${REFUNDED}`),
    revised: answer(`revise denied ${REFUNDED} ${REFUNDED}`),
    refine: answer(`${answer("second redo")} close`),
    booking: answer(`hold done paid by ${id} confirm`),
    payroll: answer("pay ann done pay bob done pay ann done summary"),
    talk: answer("talk"),
    errand: answer("errand look up x done look up y done"),
  }[kind];
}

/** One call a round. In a job's second run the model changes the order, so that a position means another call. */
function nextRefund(results: string[], secondRun: boolean): number | undefined {
  const small = results.filter((result) => result === REFUNDED).length;
  if (results.length === small && (secondRun || small > 0)) return 5000;
  return small < 2 ? 5 : undefined;
}

/** `last` says that nothing is asked after this answer. */
export function replyTo(request: SimulatedRequest, mark: string, secondRun: boolean): { reply: Reply; last: boolean } {
  const { user, schema, tools, round } = request;
  if (user.endsWith(" talk") || isSummary(request)) return { reply: { chunks: words(user, mark) }, last: true };
  // A session's request has the results of earlier turns too.
  const toolResults = request.toolResults.slice(user.endsWith(" errand") ? -2 : 0);
  if (schema) {
    const last = user.includes("failed validation");
    const reason = words(`${jobIdOf(request)} sort`, mark).join("");
    return { reply: { json: { team: last ? "billing" : "sales", reason } }, last };
  }
  if (tools.includes("lookUp") && round === 1) {
    return { reply: { toolCalls: ["x", "y"].map((key) => ({ name: "lookUp", arguments: { key } })) }, last: false };
  }
  const results = toolResults.map(({ output }) => (output.includes("denied") ? "denied" : output));
  const amount = tools.includes("refund") && nextRefund(results, secondRun);
  if (amount) return { reply: { toolCalls: [{ name: "refund", arguments: { amount } }] }, last: false };
  const prompt = [user, ...(tools.includes("refund") ? results.sort() : results)].join(" ");
  return { reply: { chunks: words(prompt, mark) }, last: !/ (outline|quote|redo)$/.test(user) };
}
