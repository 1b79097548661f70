import type { Reply, SimulatedRequest } from "../../testing/simulator/index.js";

export const INCIDENT = {
  service: "checkout",
  log: [
    "14:02 INFO deploy of checkout 4.12.0 finished",
    "14:06 ERROR timed out waiting for a database connection (pool: 20 of 20 in use)",
    "14:09 ALERT 31% of payments are failing",
    "14:21 INFO every held connection was opened by the new coupon lookup",
    "14:27 INFO rolled back to 4.11.3",
    "14:29 INFO payments are back to normal",
  ],
};

const POSTMORTEM = [
  "For 23 minutes, from 14:06 to 14:29, about a third of payments failed at checkout. Release 4.12.0 added a coupon",
  "lookup that took a database connection and did not give it back when the coupon was unknown. Four minutes after the",
  "deploy all twenty connections were held, and every new payment waited until it timed out.\n\nThe alert fired at",
  "14:09. The on-call engineer traced the held connections to the lookup at 14:21 and rolled back six minutes later.",
  "No card was charged for a failed payment.\n\nWe will release the connection on every path, test the lookup with",
  "unknown coupons, alert when the pool is nearly full, and send each release to one instance before the rest.",
].join(" ");

/** What the simulator answers for each stage of the demo. */
export function scriptedReply({ system }: SimulatedRequest): Reply {
  if (system.includes("grade")) return { json: { level: "major", customersAffected: true } };
  if (system.includes("root cause")) return { json: { cause: "The new coupon lookup leaks database connections." } };
  return { text: POSTMORTEM };
}
