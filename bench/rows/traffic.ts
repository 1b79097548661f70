import { setTimeout as sleep } from "node:timers/promises";
import { type Deployment, withDeployment } from "../harness/deployment.js";
import { until } from "../harness/waiting.js";
import { answerOf, CROWD_CHUNK_MS, type Figures, type Row } from "./row.js";

/** These also match a signal that starts a workflow, and a heartbeat by id. An update is counted as a signal. */
const SIGNAL = /^(Signal|UpdateWorkflowExecution$|ExecuteMultiOperation)/;
const QUERY = /^QueryWorkflow/;
const HEARTBEAT = /^RecordActivityTaskHeartbeat/;
const QUIET_MS = 2_500;

/** What `calls` calls at once ask of the server, divided by their number. */
async function perCall({ client, engine }: Deployment, calls: number, seconds: number): Promise<Figures> {
  const { requests, eventsSince } = engine;
  if (!requests || !eventsSince) throw new Error("This contender's requests are not counted.");
  const total = (): number => requests.filter((name) => [SIGNAL, QUERY, HEARTBEAT].some((it) => it.test(name))).length;
  // Whatever a worker goes on sending after its calls have ended belongs to those calls.
  const untilQuiet = (): Promise<void> =>
    until("the worker to fall quiet", async () => total() === (await sleep(QUIET_MS).then(total)));

  await untilQuiet();
  const [before, startedAt] = [requests.length, Date.now()];
  await client.call("runMany", "unwatched", answerOf("traffic", seconds, CROWD_CHUNK_MS), {
    runs: calls,
    atOnce: calls,
  });
  await untilQuiet();

  const sent = (method: RegExp): number => requests.slice(before).filter((name) => method.test(name)).length;
  const events = await eventsSince(startedAt);
  const recorded = (kind: keyof (typeof events)[number]): number => events.filter((event) => event[kind]).length;
  // A signal from one workflow to another is no request, and shows only in history.
  const signals = sent(SIGNAL) + recorded("signalExternalWorkflowExecutionInitiatedEventAttributes");
  const counts = {
    "signals, queries and heartbeats": signals + sent(QUERY) + sent(HEARTBEAT),
    signals,
    queries: sent(QUERY),
    heartbeats: sent(HEARTBEAT),
    "workflows started": recorded("workflowExecutionStartedEventAttributes"),
    "activities started": recorded("activityTaskScheduledEventAttributes"),
    "timers started": recorded("timerStartedEventAttributes"),
  };
  const company = calls === 1 ? "alone" : `among ${calls}`;
  return Object.fromEntries(Object.entries(counts).map(([label, count]) => [`${company}: ${label}`, count / calls]));
}

/** Counted outside the contender: by a proxy before the server, and from the histories of all its workflows. */
export const traffic: Row = {
  contenders: ["restage", "temporal", "ai-sdk"],
  atOnce: 3,
  measure(contender, quick) {
    const seconds = quick ? 3 : 20;
    const both = async (on: Deployment): Promise<Figures> => ({
      ...(await perCall(on, quick ? 5 : 30, seconds)),
      ...(await perCall(on, 1, seconds)),
    });
    return withDeployment(contender, both, { counted: true });
  },
};
