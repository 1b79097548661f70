import { ALL_CONTENDERS } from "../harness/contenders.js";
import { crashRow } from "./crash.js";
import { inFlight } from "./in-flight.js";
import type { Row } from "./row.js";
import { stagesRow } from "./stages.js";
import { startUp } from "./start-up.js";
import { historySize, manyWatchers, textDelay, textThroughHistory } from "./text.js";

/** By the name that selects each, in the order of the table. */
export const ROWS: Record<string, Row & { title: string }> = {
  "crash-10": { title: "10 s answer, killed at 8 s", ...crashRow(10) },
  "crash-60": { title: "60 s answer, killed at 48 s", ...crashRow(60) },
  "text-delay": { title: "Text delay", ...textDelay },
  "text-history": { title: "Text through history", ...textThroughHistory },
  "history-size": { title: "History of a one-stage run", ...historySize },
  watchers: { title: "Watchers on one run", ...manyWatchers },
  "five-models": { title: "Five instant model stages", ...stagesRow("fiveModels", ALL_CONTENDERS) },
  "five-local": { title: "Five `local` stages", ...stagesRow("fiveSteps", ["restage", "temporal", "restate"]) },
  "in-flight": { title: "Calls in flight on one worker", ...inFlight },
  "start-up": { title: "Start-up", ...startUp },
};
