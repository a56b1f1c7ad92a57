import { runCommandLine } from "clusterjob/kit";
import { operator } from "./operator.js";

await runCommandLine(operator);
