// Hosts the worker module named by the argument. It is loaded at once, and takes no work until `serve` is called.
import { expose } from "./expose.mjs";

const { serve } = await import(process.argv[2]);

expose({
  serve,
  memory() {
    globalThis.gc();
    process.report.excludeNetwork = true;
    const report = process.report.getReport();
    const heaps = [report, ...report.workers].map(({ javascriptHeap }) => javascriptHeap);
    const young = (heap) => heap.heapSpaces.new_space;
    const [mainMb, workflowMb] = heaps.map((heap) => (heap.usedMemory - young(heap).used) / 1e6);
    const youngMb = heaps.reduce((sum, heap) => sum + young(heap).committedMemory, 0) / 1e6;
    return { rssMb: process.memoryUsage.rss() / 1e6, youngMb, mainMb, workflowMb };
  },
});
