import { ALL_CONTENDERS } from "../harness/contenders.js";
import { longCrash, shortCrash, youngCrash } from "./crash.js";
import { mapItems, sharedInput } from "./fan-out.js";
import { inFlight } from "./in-flight.js";
import { loadedCrash } from "./loaded-crash.js";
import { rateLimit } from "./rate-limit.js";
import type { Row } from "./row.js";
import { firstWord, longSession } from "./sessions.js";
import { stagesRow } from "./stages.js";
import { startUp } from "./start-up.js";
import { historySize, manyWatchers, textDelay, textThroughHistory } from "./text.js";
import { traffic } from "./traffic.js";

/** By the name that selects each, in the order of the table. */
export const ROWS: Record<string, Row & { title: string }> = {
  "crash-10": { title: "10 s answer, killed at 8 s", ...shortCrash },
  "crash-60": { title: "60 s answer, killed at 48 s", ...longCrash },
  "crash-young": { title: "A call killed at its first chunk", ...youngCrash },
  "crash-loaded": { title: "200 answers of 20 s, killed", ...loadedCrash },
  traffic: { title: "Asked of Temporal for a 20 s call", ...traffic },
  "text-delay": { title: "Text delay", ...textDelay },
  "text-history": { title: "Text through history", ...textThroughHistory },
  "history-size": { title: "History of a one-stage run", ...historySize },
  watchers: { title: "Watchers on one run", ...manyWatchers },
  "five-models": { title: "Five instant model stages", ...stagesRow("fiveModels", ALL_CONTENDERS) },
  "five-local": { title: "Five `local` stages", ...stagesRow("fiveSteps", ["restage", "temporal", "restate"]) },
  "shared-input": { title: "60 parallel stages that share an input", ...sharedInput },
  map: { title: "500 map items", ...mapItems },
  "in-flight": { title: "Calls in flight on one worker", ...inFlight },
  "first-word": { title: "Time to the first word", ...firstWord },
  "long-session": { title: "A session of 1,000 turns", ...longSession },
  "rate-limit": { title: "200 runs at 300 requests a minute", ...rateLimit },
  "start-up": { title: "Start-up", ...startUp },
};
