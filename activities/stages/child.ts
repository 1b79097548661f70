import type { ChildDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { paginate } from "../../src/protocol/json.js";
import { MAX_ITEMS, MAX_ITEMS_BYTES, PAGE_BYTES } from "../../src/protocol/limits.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { asJson, refuseTooLarge } from "../execution/values.js";
import { itemKeysOf } from "../reuse/item-keys.js";
import type { StepContext } from "../worker-state.js";

/** Makes the input of each child run. Nothing is reused here: the children do that, stage by stage. */
export async function listItems({ worker, execution, input }: StepContext, stage: ChildDefinition): Promise<Fact[]> {
  const items = await stage.items(input.needs);
  if (!Array.isArray(items)) throw new AttemptFailure("not_json", `"items" must return a list, not ${typeof items}.`);
  if (items.length > MAX_ITEMS) {
    const message = `it has ${items.length} items, over the limit of ${MAX_ITEMS}. Group them.`;
    throw new AttemptFailure("too_many_items", message);
  }
  if (stage.map) asJson(items, "items");
  else asJson(items[0], "input");
  refuseTooLarge(items, "its items", Math.max(MAX_ITEMS_BYTES, worker.payloadLimit));

  const keys = stage.map && itemKeysOf(items);
  const pages = paginate(items, PAGE_BYTES).map(
    (page): Fact => ({ type: "items", ...page, keys: keys?.slice(page.offset, page.offset + page.items.length) }),
  );
  for (const page of pages.slice(0, -1)) {
    refuseTooLarge(page, "one of its items", worker.payloadLimit);
    await execution.outbox.flush(page);
  }
  return [pages.at(-1) ?? { type: "items", offset: 0, items: [] }];
}
