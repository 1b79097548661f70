import { EXIT } from "../exit-codes.js";
import { loadPipelines } from "../load-pipelines.js";
import { mermaid } from "../mermaid.js";

export async function graph(file: string): Promise<number> {
  console.log(mermaid((await loadPipelines(file)).map(({ plan }) => plan)));
  return EXIT.ok;
}
