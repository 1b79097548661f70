import { expect, test } from "vitest";
import { never, PROVIDERS, serve } from "./providers.js";

test.each([404, 429, 503])(
  "an aborted call's response is cancelled although the first tries get %i",
  async (status) => {
    const { sim, model } = await serve(PROVIDERS.find(({ resumable }) => resumable));
    sim.next({ chunks: ["One ", "two."], hold: { afterChunks: 1, until: never } });
    let refusals = 2;
    sim.faults.httpError = ({ kind }) => (kind === "cancel" && refusals-- > 0 ? { status } : undefined);
    const stop = new AbortController();
    const call = model.respond({ userMessage: "Hello", signal: stop.signal, onTextDelta: () => stop.abort("left") });

    await expect(call).rejects.toBe("left");
    await expect.poll(() => sim.ledger[0].status, { timeout: 10_000 }).toBe("cancelled");
  },
);
