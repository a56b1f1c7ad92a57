// Measures the controller, the floors and a peer. Run it with `npm run bench`.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isMainThread, parentPort, workerData } from "node:worker_threads";
import { withCluster } from "./cluster.js";
import { runFloor } from "./floor.js";
import { readOptions } from "./options.js";
import { isPeer, peerCrds } from "./peer.js";
import { describe, report } from "./report.js";
import { SCENARIOS } from "./scenarios.js";

/** Builds apart from dist/, so that another build cannot change the program between measurements. */
function buildProgram() {
  const directory = mkdtempSync(join(tmpdir(), "clusterjob-bench-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  writeFileSync(join(directory, "package.json"), '{"type":"module"}');
  execFileSync(process.execPath, ["scripts/build.js", directory]);
  return join(directory, "clusterjob.js");
}

/** Subjects take turns, so that a slow spell of the machine does not fall on one of them alone. */
function* turnsOf({ scenarios, subjects, runs, peerRuns }) {
  for (const name of scenarios) {
    for (let run = 1; run <= Math.max(runs, peerRuns); run++) {
      for (const subject of subjects) {
        if (SCENARIOS[name].subjects[subject] && run <= (isPeer(subject) ? peerRuns : runs))
          yield { name, subject, run };
      }
    }
  }
}

async function main() {
  const options = { ...readOptions(), program: buildProgram() };
  const measurements = [];
  for (const { name, subject, run } of turnsOf(options)) {
    const scenario = SCENARIOS[name];
    const began = performance.now();
    try {
      const setup = { ...scenario, scale: options.scale, crds: isPeer(subject) ? peerCrds(options.peer.crds) : [] };
      const figures = await withCluster(setup, (cluster) => scenario.subjects[subject](cluster, scenario, options));
      measurements.push({ name, subject, figures });
      const spent = Math.round((performance.now() - began) / 1000);
      console.error(`${name} ${subject} #${run}: ${describe(figures)} (${spent} s with set-up)`);
    } catch (error) {
      console.error(`${name} ${subject} #${run} FAILED: ${error.stack}`);
      process.exitCode = 1;
    }
  }
  console.log(report(measurements, options.scale));
}

if (isMainThread) {
  await main().catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  });
  process.exit();
} else {
  parentPort.postMessage(await runFloor(workerData));
}
