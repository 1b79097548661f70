#!/usr/bin/env node
import { enableCompileCache } from "node:module";
import { join } from "node:path";
import envPaths from "env-paths";
import { exitWith } from "./exit-with.js";
import { runProgram } from "./program.js";

// Each command loads its modules when it is chosen, which is after this.
enableCompileCache(join(envPaths("restage", { suffix: "" }).cache, "compiled"));
await exitWith(() => runProgram(process.argv));
