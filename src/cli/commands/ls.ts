import Table from "cli-table3";
import { connect, type RunState, type RunSummary, type Tags } from "../../client/index.js";
import { EXIT } from "../exit-codes.js";
import { oneLine, plainJson } from "../terminal/plain-text.js";
import { duration } from "../terminal/wording.js";

const BORDERS = ["top", "bottom", "left", "right"].flatMap((side) => [
  side,
  `${side}-mid`,
  `${side}-left`,
  `${side}-right`,
]);
const NO_BORDERS = Object.fromEntries([...BORDERS, "mid", "mid-mid", "middle"].map((part) => [part, ""]));

interface LsOptions {
  limit: number;
  waiting?: boolean;
  tag?: Tags;
  state?: RunState;
  json?: boolean;
}

export async function ls(options: LsOptions): Promise<number> {
  await using client = await connect();
  const { limit, waiting, tag: tags, state } = options;
  const runs = await client.list({ limit, waiting, tags, state });
  if (options.json) console.log(plainJson(runs, 2));
  else if (runs.length === 0) console.error("No runs.");
  else console.log(table(runs, Date.now()));
  if (runs.length === options.limit) console.error(`These are the first ${options.limit}. See more with --limit.`);
  return EXIT.ok;
}

function table(runs: RunSummary[], now: number): string {
  const showsTags = runs.some(({ tags }) => Object.keys(tags).length > 0);
  const rows = new Table({
    head: ["RUN", "PIPELINE", "STATE", "STARTED", "TOOK", ...(showsTags ? ["TAGS"] : []), "WAITS FOR"],
    chars: NO_BORDERS,
    style: { head: [], border: [], "padding-left": 0, "padding-right": 2 },
  });
  for (const { id, pipeline, state, startedAt, closedAt, waiting, simulated, tags } of runs) {
    const took = closedAt === undefined ? "" : duration(closedAt - startedAt);
    rows.push(
      [
        id,
        pipeline,
        simulated ? `${state} (simulated)` : state,
        `${duration(now - startedAt)} ago`,
        took,
        ...(showsTags
          ? [
              Object.entries(tags)
                .map((tag) => tag.join("="))
                .join(" "),
            ]
          : []),
        waiting.join(" "),
      ].map((cell) => oneLine(cell)),
    );
  }
  return rows.toString().replace(/ +$/gm, "");
}
