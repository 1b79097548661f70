import type { RunView, StageView } from "../../client/run-view.js";

/** A run's stages, without those in the earlier rounds of its loops. An undo that failed is never left out. */
export function withLastRounds(view: RunView, count: number): StageView[] {
  const isInEarlierRound = (path: string): boolean =>
    [...path.matchAll(/\[(\d+)\]\//g)].some(({ index, 1: round }) => {
      const loop = view.get(path.slice(0, index));
      return loop?.loop !== undefined && Number(round) < loop.loop.begun - count;
    });
  return [...view.values()].filter(({ id, undo }) => undo?.outcome === "failed" || !isInEarlierRound(id));
}
