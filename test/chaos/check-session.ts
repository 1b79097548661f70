// What a session promises beyond its turns' runs, judged from its users' sendings and from what the model was sent.
import { isDeepStrictEqual } from "node:util";
import type { Turn } from "restage/client";
import type { LedgerEntry } from "restage/testing";
import { ofKind } from "../support/watch.js";
import type { SeenSession } from "./drive-session.js";
import { broken, type Violation } from "./promises.js";
import { isSummary, jobIdOf } from "./workload.js";

/** An item of a request to the Responses API. */
type Item = { type?: string; role?: string; content?: string; call_id?: string };

function* idFaults({ sendings, turns }: SeenSession) {
  for (const [id, same] of Map.groupBy(sendings, ({ messageId }) => messageId)) {
    const own = turns.filter((turn) => turn.id === id);
    if (own.length !== 1) yield `${id} has ${own.length} turns`;
    else if (same.some(({ runId }) => runId !== own[0].runId)) yield `${id} was given a run that is not its turn's`;
  }
}

function* orderFaults({ sendings, turns }: SeenSession, asked: LedgerEntry[]) {
  const placeOf = (id: string) => turns.findIndex((turn) => turn.id === id);
  if (turns.some(({ number }, index) => number !== index)) yield "its turns are not numbered in order";
  for (const [id, same] of Map.groupBy(sendings, ({ messageId }) => messageId)) {
    const earlier = sendings.slice(0, Math.min(...same.map(({ after }) => after)));
    if (earlier.some(({ messageId }) => placeOf(messageId) > placeOf(id))) yield `${id} overtook an earlier message`;
  }
  for (const { id, request } of asked) {
    const items: Item[] = request.body.input;
    const said = items.flatMap(({ role, content }) => (role === "user" && /^session-\S+/.exec(`${content}`)) || []);
    const upToOwn = turns.slice(0, placeOf(jobIdOf(request)) + 1).map((turn) => turn.id);
    const hasCut = /summary_of_earlier|were left out/.test(JSON.stringify(items));
    if (!isDeepStrictEqual(said, hasCut ? upToOwn.slice(-said.length) : upToOwn)) yield `${id} was sent ${said}`;
  }
}

function* pairingFaults({ turns }: SeenSession, asked: LedgerEntry[]) {
  for (const { id, messages } of turns) {
    const calls = messages.flatMap(({ toolCalls = [] }) => toolCalls.map((call) => call.id));
    const results = messages.flatMap(({ toolCallId }) => toolCallId ?? []);
    if (!isDeepStrictEqual(calls, results)) yield `${id} has the calls [${calls}] and the results [${results}]`;
  }
  for (const { id, request } of asked) {
    const items: Item[] = request.body.input;
    const idsOf = (type: string) => items.filter((item) => item.type === type).map(({ call_id }) => call_id);
    if (!isDeepStrictEqual(idsOf("function_call"), idsOf("function_call_output"))) yield `${id} was sent a lone call`;
  }
}

const answerOf = ({ messages }: Turn) => messages.findLast(({ role }) => role === "assistant")?.content ?? "";

function* recordFaults({ outcomes, turns }: SeenSession, asked: LedgerEntry[]) {
  for (const { job, runs } of outcomes) {
    const turn = turns.find(({ id }) => id === job.id);
    if (!turn) continue;
    const answer = answerOf(turn);
    const written = asked.filter(({ request }) => jobIdOf(request) === job.id);
    const isRight = job.stop
      ? turn.status === "stopped" && written.some(({ text }) => text.startsWith(answer))
      : turn.status === "completed" && answer === Object(runs[0].result?.output).content;
    if (!isRight) yield `${job.id} is kept as ${turn.status}, with "${answer}"`;
    const calls = ofKind(runs[0].events, "stage:tool-call").length;
    if (turn.messages.filter(({ role }) => role === "tool").length < calls) yield `${job.id} has lost a tool call`;
  }
}

/** Within one turn, a summary is accounted for like any other response. */
function* summaryFaults({ outcomes }: SeenSession, ledger: LedgerEntry[]) {
  const accepted = outcomes.flatMap(({ runs }) =>
    runs[0].result ? ofKind(runs[0].events, "stage:llm-call").map(({ rawResponseId }) => rawResponseId) : [],
  );
  const summaries = ledger.filter(({ id, request }) => isSummary(request) && accepted.includes(id));
  for (const same of Map.groupBy(summaries, ({ request }) => request.user).values()) {
    if (same.length > 1) yield `${same.map(({ id }) => id).join(" and ")} summarise one cut`;
  }
}

export function checkSession(session: SeenSession, ledger: LedgerEntry[]): Violation[] {
  const { id, failure } = session;
  if (failure) return broken("ends", id, [failure]);
  const asked = ledger.filter(({ request }) => request.user.startsWith(`${id}.`));
  return [
    ...broken("turn", id, idFaults(session)),
    ...broken("sequence", id, orderFaults(session, asked)),
    ...broken("paired", id, pairingFaults(session, asked)),
    ...broken("kept", id, recordFaults(session, asked)),
    ...broken("summary", id, summaryFaults(session, ledger)),
  ];
}
