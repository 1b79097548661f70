import { z } from "zod";
import { badRequest, parseBody } from "./api-error.js";

/** The page of a list that the query's `after` and `limit` ask for. */
export function listPage<Item extends { id: string }>(
  items: Item[],
  query: URLSearchParams,
  limits: { usual: number; most: number },
  show: (item: Item) => object,
): object {
  const cursor = z.object({
    after: z.string().optional(),
    limit: z.coerce.number().int().min(1).max(limits.most).default(limits.usual),
  });
  const { after, limit } = parseBody(cursor, Object.fromEntries(query));
  const start = items.findIndex(({ id }) => id === after) + 1;
  if (after && start === 0) throw badRequest(`Nothing in this list has the id ${after}.`, "after");
  const page = items.slice(start, start + limit);
  return {
    object: "list",
    data: page.map(show),
    first_id: page[0]?.id ?? null,
    last_id: page.at(-1)?.id ?? null,
    has_more: start + limit < items.length,
  };
}
