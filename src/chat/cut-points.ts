export interface Room {
  /** The most tokens that the prompt may take. */
  budget: number;
  /** Tokens of the messages that are never trimmed. */
  pinned: number;
  /** Tokens of this turn's question, chunks and tool results. */
  turn: number;
  /** Tokens of the note that stands in for what is left out. */
  note: number;
}

/**
 * How many of the oldest exchanges to leave out, given the size of each. The newest always stays.
 *
 * Providers cache by prefix, so every move of the cut makes the whole prompt cost full price once. The cut therefore
 * falls only on points that depend on nothing but the exchanges before them: later turns find the same points with no
 * state. Points are at most half a budget apart, so the first one that fits leaves at least half the budget in use.
 */
export function chooseCut(sizes: readonly number[], { budget, pinned, turn, note }: Room): number {
  const whole = sizes.reduce((sum, size) => sum + size, 0);
  if (pinned + whole + turn <= budget) return 0;

  const excess = pinned + note + whole + turn - budget;
  // Where static content takes most of the budget, a full stride would leave no history at all.
  const stride = Math.min(budget / 2, ((budget - pinned) * 2) / 3);
  let dropped = 0;
  let droppedAtPoint = 0;
  let shallowest: number | undefined;
  for (const [cut, size] of sizes.entries()) {
    const fits = dropped >= excess;
    if (fits) shallowest ??= cut;
    if (dropped + size - droppedAtPoint > stride) {
      if (fits) return cut;
      droppedAtPoint = dropped;
    }
    dropped += size;
  }
  // This turn is so large that no point leaves room for it, so there is no prefix to protect: keep all that fits.
  if (shallowest !== undefined) return shallowest;
  const older = whole - (sizes.at(-1) ?? 0);
  return older > note ? sizes.length - 1 : 0;
}
