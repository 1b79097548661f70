// Hosts the worker module named by the argument. It is loaded at once, and takes no work until `serve` is called.
import { expose } from "./expose.mjs";

const { serve } = await import(process.argv[2]);

expose({
  serve,
  memory() {
    globalThis.gc();
    const { rss, heapUsed } = process.memoryUsage();
    return { rssMb: rss / 1e6, heapMb: heapUsed / 1e6, peakMb: (process.resourceUsage().maxRSS * 1024) / 1e6 };
  },
});
