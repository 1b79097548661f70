// Drives the client module named by the argument, with the same code and the same clock for every contender.
//
// That module exports `start(workflow, id, prompt, options)`, which gives `{ result(), text?() }`: a promise of the
// answer (whole, or as a list or record of its chunks), and a watcher's async iterable of its pieces. Any `heldMs`,
// for which a finished run waited for its watchers, is not counted against it.
import { randomUUID } from "node:crypto";
import { chunksOf, now, positionsIn } from "./answers.mjs";
import { expose } from "./expose.mjs";

const client = await import(process.argv[2]);

/** When each chunk arrived. A watcher that fails keeps what it had seen. */
async function watch(run) {
  const arrivals = [];
  try {
    for await (const piece of run.text()) {
      const at = now();
      for (const position of positionsIn(piece)) arrivals.push({ position, at });
    }
  } catch (error) {
    console.error(error);
  }
  return arrivals;
}

async function run(workflow, ask, options = {}) {
  const id = randomUUID();
  const startedAt = now();
  const started = await client.start(workflow, id, JSON.stringify({ ...ask, id }), options);
  const watchers = Array.from({ length: started.text ? (options.watchers ?? 0) : 0 }, () => watch(started));
  const result = await started.result();
  const ms = now() - startedAt - (started.heldMs ?? 0);
  const answer = typeof result === "string" ? result : Object.values(result).join("");
  if (answer !== chunksOf(ask.chunks).join("")) throw new Error(`Run ${id} gave the wrong answer: ${answer}`);
  return { id, ms, endedAt: startedAt + ms, watchers: await Promise.all(watchers) };
}

expose({
  run,

  async runMany(workflow, ask, { runs, atOnce }) {
    const latencies = [];
    const startedAt = now();
    let begun = 0;
    const lane = async () => {
      while (begun++ < runs) latencies.push((await run(workflow, ask)).ms);
    };
    await Promise.all(Array.from({ length: atOnce }, lane));
    return { latencies, ms: now() - startedAt };
  },
});
