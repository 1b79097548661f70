import { createRequire } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { register as registerCommonJs } from "tsx/cjs/api";
import { register as registerModules } from "tsx/esm/api";
// The whole entry point, which the file is about to import: modules load faster before tsx is registered.
import { isPipeline, type Pipeline } from "../index.js";
import { messageOf } from "../protocol/text.js";
import { existingFile } from "./existing-file.js";
import { ownFrames } from "./own-frames.js";

/** The pipelines that `file` exports. `onImport` hears of every file that was loaded for it, even if loading fails. */
export async function loadPipelines(file: string, onImport?: (path: string) => void): Promise<Pipeline[]> {
  const path = existingFile(file);
  registerCommonJs();
  registerModules(onImport && { onImport: (url) => url.startsWith("file:") && onImport(fileURLToPath(url)) });

  let exported: Record<string, unknown>;
  try {
    exported = await import(pathToFileURL(path).href);
  } catch (cause) {
    throw new Error(`Cannot load ${file}: ${explain(cause)}`, { cause });
  } finally {
    for (const required of Object.keys(createRequire(path).cache)) onImport?.(required);
  }

  // A CommonJS module's exports are the fields of its default export.
  const pipelines = [...Object.values(exported), ...Object.values(exported.default ?? {})].filter(isPipeline);
  if (pipelines.length === 0) {
    throw new Error(`${file} exports no pipeline. Export one: export const triage = pipeline("triage", { … })`);
  }
  return [...new Set(pipelines)];
}

function explain(error: unknown): string {
  const message = messageOf(error);
  const cure = message.includes("Top-level await") ? ["Run `npm pkg set type=module`, or name the file .mts."] : [];
  return [message, ...ownFrames(error), ...cure].join("\n");
}
