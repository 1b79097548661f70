import { createWorker } from "restage/worker";
import pipelines from "../contenders/restage/pipelines.mjs";
import { chats } from "./pipelines.mjs";

export async function serve() {
  void (await createWorker({ pipelines: [...pipelines, ...Object.values(chats)] })).run();
}
