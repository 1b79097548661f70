import type { Context } from "@temporalio/activity";
import type { Client, Connection } from "@temporalio/client";
import proto from "@temporalio/proto";
import { untilAborted } from "../../src/abort.js";
import { TAGS_ATTRIBUTE } from "../../src/protocol/tags.js";
import { howToRegisterTags, lacksTagsAttribute, tagConditions } from "../../src/temporal/tag-search.js";

const KEYWORD_LIST = proto.temporal.api.enums.v1.IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST;
/** How long an answer is believed. A no is asked about sooner, because someone may be registering the attribute. */
const BELIEVED_MS = { yes: 60_000, no: 2_000 };
const TIMEOUT_MS = 10_000;

/** Knows whether a workflow may set the tags' search attribute. Setting an unknown one would hold up its run for ever. */
export class TagAttribute {
  private answer?: Promise<boolean>;
  private staleAt = 0;
  private lastKnown?: boolean;

  exists(context: Context): Promise<boolean> {
    if (!this.answer || Date.now() >= this.staleAt) {
      this.staleAt = Number.POSITIVE_INFINITY;
      this.answer = this.ask(context).then((exists) => {
        this.staleAt = Date.now() + (exists ? BELIEVED_MS.yes : BELIEVED_MS.no);
        return exists;
      });
    }
    return this.answer;
  }

  private async ask({ client, log }: Context): Promise<boolean> {
    try {
      const exists = await untilAborted(AbortSignal.timeout(TIMEOUT_MS), isRegistered(client));
      if (!exists && this.lastKnown !== false) log.warn(howToRegisterTags(client));
      this.lastKnown = exists;
    } catch (error) {
      // A run matters more than finding it, so a search that is down or forbidden does not stop one.
      if (!this.lastKnown) log.warn(`Runs cannot be found by tag while Temporal refuses a search: ${error}`);
    }
    return this.lastKnown ?? false;
  }
}

/** A search shows whether the name is known, and needs no right that a worker lacks. */
async function isRegistered(client: Client): Promise<boolean> {
  const { namespace } = client.options;
  try {
    const [query] = tagConditions({ restage: "probe" });
    await client.workflowService.listWorkflowExecutions({ namespace, query, pageSize: 1 });
  } catch (error) {
    if (lacksTagsAttribute(error)) return false;
    throw error;
  }
  // Only the operator API tells the type. Temporal Cloud refuses it, and then the name has to do.
  // The cast holds because a worker's own connection has that service too.
  const { operatorService } = client.connection as Partial<Connection>;
  const listed = await operatorService?.listSearchAttributes({ namespace }).catch(() => undefined);
  return (listed?.customAttributes[TAGS_ATTRIBUTE] ?? KEYWORD_LIST) === KEYWORD_LIST;
}
