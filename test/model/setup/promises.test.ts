import { test } from "vitest";
import { explore, runsOf } from "../search.js";
import { SetupWorld } from "./world.js";

// A longer search: MODEL_SEED=1000000 MODEL_RUNS=5000 npx vitest run test/model/setup

const search = {
  usualRuns: 70,
  situations: [
    ...["new by its taint", "new by its age", "new node gets the stable revision", "rollout on a node in use"],
    ...["runs again after a revert", "runs again after a retry", "runs again after a boot"],
    ...["taint lifted", "shared taint lifted", "stranded node", "label taken off", "recreateNode", "putTaintBack"],
    ...["run deleted in mid-task", "NodeSetup deleted in mid-task", "restart amid requests", "stallWatch"],
    ...["UpToDate", "UpToDateWithSkips", "NodesFailed", "RolloutStopped"].map((reason) => `rests as ${reason}`),
    ...["create ClusterJob", "patch ClusterJob", "patch Node", "update NodeSetup status"].flatMap((request) =>
      ["request lost", "reply lost", "server error"].map((mishap) => `${request}: ${mishap}`),
    ),
    ...["patch Node: conflict", "update NodeSetup status: conflict", "create ClusterJob: refused"],
  ],
};

test("a NodeSetup keeps its promises through random histories", { timeout: 60_000 + runsOf(search) * 2000 }, () =>
  explore(search, (options) => new SetupWorld(options)),
);
