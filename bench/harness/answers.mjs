// A prompt is JSON that tells the simulator what to answer. Each chunk is one token, and spells its own position.

const CHUNK_LENGTH = 4;
const RADIX = 36;

export const chunksOf = (count) =>
  Array.from({ length: count }, (_, index) => `${index.toString(RADIX).padStart(CHUNK_LENGTH - 1, "0")} `);

/** The positions of the chunks in a piece of an answer. */
export const positionsIn = (text) =>
  text
    .split(" ")
    .filter(Boolean)
    .map((chunk) => Number.parseInt(chunk, RADIX));

/** Epoch milliseconds with a fraction, as in the simulator's ledger. */
export const now = () => performance.timeOrigin + performance.now();
