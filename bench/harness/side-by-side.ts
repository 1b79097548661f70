import type { Contender } from "./contenders.js";
import { type Deployment, withDeployment } from "./deployment.js";
import { until } from "./waiting.js";

/** How many deployments, of any contender, are still starting their processes. */
let starting = 0;

/**
 * Like `withDeployment`, for deployments that overlap. Starting processes keeps both cores busy, so each loads all its
 * standbys beforehand, and none is used until the last is ready.
 */
export async function withQuietDeployment<Result>(
  contender: Contender,
  standbyCount: number,
  use: (deployment: Deployment, standbys: Deployment["worker"][]) => Promise<Result>,
): Promise<Result> {
  let ready = false;
  starting++;
  try {
    return await withDeployment(contender, async (deployment) => {
      const standbys = [];
      while (standbys.length < standbyCount) standbys.push(await deployment.loadWorker());
      ready = true;
      starting--;
      await until("the other deployments", async () => starting === 0);
      return use(deployment, standbys);
    });
  } finally {
    if (!ready) starting--;
  }
}
