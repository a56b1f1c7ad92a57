// Measures the controller against earlier builds, the floors and a peer. Run it with `npm run bench`.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { messageOf } from "../src/kit/core/errors.js";
import { withCluster } from "./harness/cluster.js";
import { type Options, readOptions } from "./options.js";
import { describe, type Measurement, report } from "./report.js";
import { SCENARIOS } from "./scenarios.js";
import { FLOOR_ARGUMENT, runFloor } from "./subjects/floor.js";
import { isPeer, peerCrds } from "./subjects/peer.js";

/** Builds outside dist/, so that another build cannot change the program between measurements. */
function buildProgram(): string {
  const directory = mkdtempSync(join(tmpdir(), "clusterjob-bench-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  writeFileSync(join(directory, "package.json"), '{"type":"module"}');
  execFileSync(process.execPath, ["scripts/build.js", directory]);
  return join(directory, "clusterjob.js");
}

/** Subjects take turns, so that a slow spell of the machine does not fall on one of them alone. */
function* turnsOf({ scenarios, subjects, runs, peerRuns }: Options) {
  for (const name of scenarios) {
    const scenario = SCENARIOS[name];
    for (let run = 1; scenario && run <= Math.max(runs, peerRuns); run++) {
      for (const subject of subjects) {
        const measure = scenario.subjects[subject];
        if (measure && run <= (isPeer(subject) ? peerRuns : runs)) yield { name, scenario, subject, measure, run };
      }
    }
  }
}

async function main() {
  const options = { ...readOptions(), program: buildProgram() };
  const measurements: Measurement[] = [];
  for (const { name, scenario, subject, measure, run } of turnsOf(options)) {
    const began = performance.now();
    try {
      const setup = { ...scenario, scale: options.scale, crds: isPeer(subject) ? peerCrds(options.peerCrdFiles) : [] };
      const figures = await withCluster(setup, (cluster) => measure(cluster, scenario, options));
      measurements.push({ name, subject, figures });
      const spent = Math.round((performance.now() - began) / 1000);
      console.error(`${name} ${subject} #${run}: ${describe(figures)} (${spent} s with set-up)`);
    } catch (error) {
      console.error(`${name} ${subject} #${run} FAILED: ${inspect(error)}`);
      process.exitCode = 1;
    }
  }
  console.log(report(measurements, options.scale));
}

if (process.send && process.argv[2] === FLOOR_ARGUMENT) {
  await runFloor();
} else {
  await main().catch((error) => {
    console.error(messageOf(error));
    process.exitCode = 1;
  });
  process.exit();
}
