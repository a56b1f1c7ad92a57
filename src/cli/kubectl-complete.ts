#!/usr/bin/env node
// kubectl runs this as kubectl_complete-clusterjob, with the words that follow `kubectl clusterjob`.
import { createCommandTree } from "./command-tree.js";
import { answerTab } from "./completion/answer.js";

await answerTab(createCommandTree(), process.argv.slice(2));
