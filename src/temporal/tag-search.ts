import { type Client, isGrpcServiceError } from "@temporalio/client";
import { searchTerms, TAGS_ATTRIBUTE, type Tags } from "../protocol/tags.js";

const INVALID_ARGUMENT = 3;

/** One condition of a query for each tag. */
export function tagConditions(tags: Tags): string[] {
  return searchTerms(tags).map((term) => `${TAGS_ATTRIBUTE} = "${term}"`);
}

/** Whether the server refused a query because its namespace has no search attribute for tags. */
export function lacksTagsAttribute(error: unknown): boolean {
  if (isGrpcServiceError(error)) return error.code === INVALID_ARGUMENT && error.message.includes(TAGS_ATTRIBUTE);
  return error instanceof Error && lacksTagsAttribute(error.cause);
}

export function howToRegisterTags({ options: { namespace } }: Client): string {
  return (
    `Namespace "${namespace}" has no KeywordList search attribute ${TAGS_ATTRIBUTE}, so runs cannot be found by tag. ` +
    `Register it, and runs that start from then on can:\n` +
    `  temporal operator search-attribute create --namespace ${namespace} --name ${TAGS_ATTRIBUTE} --type KeywordList\n` +
    `On Temporal Cloud:\n` +
    `  tcld namespace search-attributes add --namespace ${namespace} --search-attribute ${TAGS_ATTRIBUTE}=KeywordList`
  );
}
