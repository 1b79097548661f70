// The file for `restage worker`. The command connects only once this has loaded, so waiting here keeps a standby
// loaded and without work until `serve` is called, as worker-process.mjs does for a library's worker.
import { expose } from "../../harness/expose.mjs";

export { default } from "./pipelines.mjs";

await new Promise((serve) => expose({ serve }));
