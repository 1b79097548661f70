import { StageError } from "../protocol/stage-error.js";
import { type Tags, tagsProblem, unlessEmpty } from "../protocol/tags.js";

/** A caller's tags, or nothing if there are none. A value that is missing is refused, as it would mean "anyone's". */
export function checkedTags(tags: Tags | undefined): Tags | undefined {
  const problem = tags === undefined ? undefined : tagsProblem(tags);
  if (problem) throw new StageError(`The tags are invalid: ${problem}`, { code: "invalid_input" });
  return unlessEmpty({ ...tags });
}
