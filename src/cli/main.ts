#!/usr/bin/env node
import { exitWith } from "./exit-with.js";
import { runProgram } from "./program.js";

await exitWith(() => runProgram(process.argv));
