// A prompt is JSON that tells the simulator what to answer. Each chunk is one token, and spells its own position.

const CHUNK_LENGTH = 4;
const RADIX = 36;

export const chunksOf = (count) =>
  Array.from({ length: count }, (_, index) => `${index.toString(RADIX).padStart(CHUNK_LENGTH - 1, "0")} `);

/** How many stages share an input, and how many children of a map run at once. */
export const PARALLEL_STAGES = 60;
export const MAP_CONCURRENCY = 10;

/** The positions of the chunks in a piece of an answer. */
export const positionsIn = (text) =>
  text
    .split(" ")
    .filter(Boolean)
    .map((chunk) => Number.parseInt(chunk, RADIX));

/** Epoch milliseconds with a fraction, as in the simulator's ledger. */
export const now = () => performance.timeOrigin + performance.now();
