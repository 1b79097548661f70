import { type Edge, outputEdges, type Plan, type StagePlan } from "../protocol/plan.js";

/** A flowchart with one box for each pipeline. An optional need is a dotted arrow. */
export function mermaid(plans: Plan[]): string {
  return ["flowchart LR", ...plans.flatMap(subgraph)].join("\n");
}

function subgraph(plan: Plan, index: number): string[] {
  // Nodes are numbered, because a stage may be named `end`, which is a keyword, or the same as another pipeline's.
  const box = `p${index}`;
  const nodes = new Map(plan.stages.map(({ id }, position) => [id, `${box}s${position}`]));
  const arrow = ({ stage, optional }: Edge, to: string | undefined): string =>
    `${stage === undefined ? `${box}in` : nodes.get(stage)} ${optional ? "-.->" : "-->"} ${to}`;
  const lines = [
    `${box}in(["input"])`,
    ...plan.stages.map((stage) => `${nodes.get(stage.id)}${shape(stage)}`),
    `${box}out(["output"])`,
    ...plan.stages.flatMap((stage) => Object.values(stage.needs).map((edge) => arrow(edge, nodes.get(stage.id)))),
    ...outputEdges(plan).map((edge) => arrow(edge, `${box}out`)),
  ];
  return [
    `  subgraph ${box}[${label(`${plan.pipeline} v${plan.version}`)}]`,
    ...lines.map((line) => `    ${line}`),
    "  end",
  ];
}

function shape(stage: StagePlan): string {
  switch (stage.kind) {
    case "task":
      return `[${label(stage.id)}]`;
    case "llm":
      return `(${label(stage.id, stage.models.join(", "), Object.keys(stage.tools).join(", "))})`;
    case "child":
      return `[[${label(stage.id, stage.map ? `${stage.pipeline}, for each item` : stage.pipeline)}]]`;
    case "approval":
      return `{{${label(stage.id, "waits for a person")}}}`;
    case "event":
      return `{{${label(stage.id, "waits for an event")}}}`;
    case "sleep":
      return `((${label(stage.id, "sleeps")}))`;
  }
}

/** Anything that Mermaid or a terminal could read as syntax becomes an entity. */
function label(...lines: string[]): string {
  const escaped = lines.map((line) => line.replace(/[^\p{L}\p{N} ,._-]/gu, (mark) => `#${mark.codePointAt(0)};`));
  return `"${escaped.filter(Boolean).join("<br>")}"`;
}
