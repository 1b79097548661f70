import { upsertMemo, upsertSearchAttributes, workflowInfo } from "@temporalio/workflow";
import type { Planned } from "../../src/protocol/facts.js";
import { sameTags, searchTerms, TAGS_ATTRIBUTE } from "../../src/protocol/tags.js";
import { MEMO } from "../../src/protocol/wire.js";

/** Shows a run's tags in lists, by its memo, and lets searches find it if the server has the attribute for that. */
export function publishTags({ tags, searchable }: Planned): void {
  if (!tags) return;
  // Restage's own client and parents write the memo as they start a run.
  if (!sameTags(Object(workflowInfo().memo?.[MEMO.tags]), tags)) upsertMemo({ [MEMO.tags]: tags });
  if (!searchable) return;
  upsertSearchAttributes([{ key: { name: TAGS_ATTRIBUTE, type: "KEYWORD_LIST" }, value: searchTerms(tags) }]);
}
