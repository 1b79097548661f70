import { type Edge, outputEdges, type Plan, type StagePlan, stagesOf } from "../protocol/plan.js";
import { counted, duration } from "./terminal/wording.js";

/** A flowchart with one box for each pipeline. An optional need is a dotted arrow, and `oneOf` is a diamond. */
export function mermaid(plans: Plan[]): string {
  return ["flowchart LR", ...plans.flatMap(subgraph)].join("\n");
}

function subgraph(plan: Plan, index: number): string[] {
  // Nodes are numbered, because a stage may be named `end`, which is a keyword, or the same as another pipeline's.
  const box = `p${index}`;
  const nodes = new Map(plan.stages.map(({ id }, position) => [id, `${box}s${position}`]));
  const merges = new Map<string, { node: string; stages: string[] }>();
  const sourceOf = (edge: Edge): string | undefined => {
    const stages = stagesOf(edge);
    if (stages.length < 2) return edge.stage === undefined ? `${box}in` : nodes.get(edge.stage);
    const merge = merges.get(stages.join("/")) ?? { node: `${box}m${merges.size}`, stages };
    merges.set(stages.join("/"), merge);
    return merge.node;
  };
  const arrow = (edge: Edge, to: string | undefined): string => {
    const line = edge.optional ? `-.->${edge.failsOnError ? `|${label("must not fail")}|` : ""}` : "-->";
    return `${sourceOf(edge)} ${line} ${to}`;
  };
  const repeat = (stage: StagePlan): string[] => {
    const node = nodes.get(stage.id);
    const loop = stage.kind === "child" && stage.loop;
    return loop ? [`${node} -->|${label(`at most ${counted(loop.maxRounds, "round")}`)}| ${node}`] : [];
  };
  const subAgents = (stage: StagePlan): string[] =>
    Object.values(stage.kind === "llm" ? stage.tools : {}).flatMap(({ runs }, position) => {
      const node = nodes.get(stage.id);
      return runs ? `${node} -.->|${label("may call")}| ${node}t${position}[[${label(runs.pipeline)}]]` : [];
    });
  const lines = [
    `${box}in(["input"])`,
    ...plan.stages.map((stage) => `${nodes.get(stage.id)}${shape(stage)}`),
    `${box}out(["output"])`,
    ...plan.stages.flatMap((stage) => Object.values(stage.needs).map((edge) => arrow(edge, nodes.get(stage.id)))),
    ...outputEdges(plan).map((edge) => arrow(edge, `${box}out`)),
    ...plan.stages.flatMap(repeat),
    ...plan.stages.flatMap(subAgents),
    ...[...merges.values()].flatMap(({ node, stages }) => [
      `${node}{"one of"}`,
      ...stages.map((stage) => `${nodes.get(stage)} --> ${node}`),
    ]),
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
      return `[${label(stage.id, stage.hasUndo ? "can be undone" : "")}]`;
    case "llm":
      return `(${label(stage.id, stage.models.join(", "), Object.keys(stage.tools).map(toolLabel).join(", "))})`;
    case "child":
      return `[[${label(stage.id, stage.map ? `${stage.pipeline}, for each item` : stage.pipeline)}]]`;
    case "approval":
      return `{{${label(stage.id, "waits for a person", limit(stage.timeoutMs))}}}`;
    case "event":
      return `{{${label(stage.id, "waits for an event", limit(stage.timeoutMs))}}}`;
    case "sleep":
      return `((${label(stage.id, "sleeps")}))`;
  }
}

function toolLabel(name: string): string {
  return name.replace(/^mcp:(#.*)?/, "MCP ").trim();
}

function limit(timeoutMs: number | undefined): string {
  return timeoutMs === undefined ? "" : `for at most ${duration(timeoutMs)}`;
}

/** Anything that Mermaid or a terminal could read as syntax becomes an entity. */
function label(...lines: string[]): string {
  const escaped = lines.map((line) => line.replace(/[^\p{L}\p{N} ,._-]/gu, (mark) => `#${mark.codePointAt(0)};`));
  return `"${escaped.filter(Boolean).join("<br>")}"`;
}
