// Type-checks examples/ and every ```ts block of README.md and docs/, each as a module of its own, against the build.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execaSync } from "execa";

/** It has compiler options of its own. */
const NEXT_APP = "examples/assistant";

const pages = ["README.md", ...readdirSync("docs", { recursive: true }).map((file) => join("docs", file))].filter(
  (page) => page.endsWith(".md") && existsSync(page),
);

// Inside the checkout, where `restage` resolves by self-reference.
mkdirSync(".restage", { recursive: true });
const folder = mkdtempSync(".restage/docs-");
const pageOfBlock = [];
for (const page of pages) {
  const text = readFileSync(page, "utf8");
  for (const { index, groups } of text.matchAll(/^ *```(?:ts|typescript)\b.*\n(?<code>[\s\S]*?)^ *```/gm)) {
    // Padded, so that the compiler's line numbers are the page's.
    const padding = "\n".repeat(text.slice(0, index).split("\n").length);
    writeFileSync(join(folder, `block-${pageOfBlock.length}.ts`), padding + groups.code);
    pageOfBlock.push(page);
  }
}
writeFileSync(
  join(folder, "tsconfig.json"),
  JSON.stringify({
    extends: "../../tsconfig.json",
    // With no outDir, `restage` means the built declarations that users get, and not the source.
    compilerOptions: { noEmit: true, declaration: false, outDir: null, moduleDetection: "force", rootDir: "../.." },
    include: ["*.ts", "../../examples"],
    exclude: [`../../${NEXT_APP}`],
  }),
);

const failure = [folder, NEXT_APP]
  .map((project) => execaSync("tsc", ["--project", project], { preferLocal: true, reject: false, all: true }))
  .find(({ failed }) => failed);
rmSync(folder, { recursive: true });
if (failure) {
  console.error(failure.all.replace(/\S*block-(\d+)\.ts/g, (_, block) => pageOfBlock[block]));
  process.exit(1);
}
console.log(`examples/ and ${pageOfBlock.length} code blocks on ${pages.length} pages type-check.`);
