import { randomBytes } from "node:crypto";
import { PARALLEL_STAGES } from "../harness/answers.mjs";
import { withDeployment } from "../harness/deployment.js";
import { medianOf } from "../harness/waiting.js";
import type { Row } from "./row.js";

/** Every stage is an activity that is given the run's input. Each run's input is new, so no cache has it. */
export const sharedInput: Row = {
  contenders: ["restage", "temporal"],
  measure: (contender, quick) =>
    withDeployment(contender, async ({ client }) => {
      const once = async (bytes: number): Promise<number> => {
        const padding = randomBytes(bytes / 2).toString("hex");
        return (await client.call("run", "sharedInput", { tag: "shared", chunks: PARALLEL_STAGES, padding })).ms;
      };
      const times = quick ? 1 : 5;
      await medianOf(times, () => once(4_000));
      const small = await medianOf(times, () => once(4_000));
      const large = await medianOf(times, () => once(40_000));
      return { "4 KB (ms)": small, "40 KB (ms)": large, "40 KB (× the time at 4 KB)": large / small };
    }),
};

/** Each item is a child workflow with one activity, and as many run at once for each contender. */
export const mapItems: Row = {
  contenders: ["restage", "temporal"],
  measure: (contender, quick) =>
    withDeployment(contender, async ({ client }) => {
      const rate = async (items: number): Promise<number> =>
        (items * 1_000) / (await client.call("run", "map", { tag: "map", chunks: items })).ms;
      await rate(quick ? 10 : 100);
      return { "items a second": await rate(quick ? 30 : 500) };
    }),
};
