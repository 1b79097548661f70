import { createWorker } from "restage/worker";
import pipelines from "./pipelines.mjs";

export async function serve() {
  void (await createWorker({ pipelines })).run();
}
