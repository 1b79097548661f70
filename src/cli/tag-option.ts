import { InvalidArgumentError, Option } from "commander";
import type { Tags } from "../protocol/tags.js";

/** `--tag name=value`, which may be repeated. The command finds them all in `options.tag`. */
export function tagOption(description: string): Option {
  return new Option("--tag <name=value>", `${description}; may be repeated`).argParser(addTag);
}

function addTag(text: string, tags: Tags | undefined): Tags {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Expected a name and a value, such as tenant=acme.");
  const name = text.slice(0, at);
  if (tags && Object.hasOwn(tags, name)) throw new InvalidArgumentError("That tag already has a value.");
  return { ...tags, [name]: text.slice(at + 1) };
}
