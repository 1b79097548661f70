import { ingress, pubsub } from "./ingress.mjs";

export function start(workflow, id, prompt) {
  const result = ingress.serviceClient({ name: "bench" })[workflow]({ id, prompt });
  return {
    result: () => result,
    async *text() {
      for await (const { text, finished } of pubsub.pull({ topic: id, offset: 0 })) {
        if (finished) return;
        yield text;
      }
    },
  };
}
