import { spawnSync } from "node:child_process";
import { parseArgs } from "node:util";
import { UserError } from "../src/kit/core/errors.js";
import { releaseUnavailable } from "../test/support/released.js";
import { SCENARIOS } from "./scenarios.js";
import { isPeer, PEERS } from "./subjects/peer.js";

const OURS = ["product", "released", "floor"];
const ALL = [...OURS, "baseline", ...Object.keys(PEERS)];
const FLAGS = "only subjects runs peer-runs scale baseline peer-controller peer-crds node-flags controller-flags".split(
  " ",
);

export type Options = ReturnType<typeof readOptions>;

function commitOf(ref: string): string {
  const args = ["rev-parse", "--verify", "--end-of-options", `${ref}^{commit}`];
  const { error, status, stdout } = spawnSync("git", args, { encoding: "utf8" });
  if (status !== 0) throw new UserError(`Cannot use --baseline: ${error?.message ?? `git knows no commit "${ref}"`}.`);
  return stdout.trim();
}

export function readOptions() {
  const { values } = parseArgs({
    options: Object.fromEntries(FLAGS.map((flag) => [flag, { type: "string" } as const])),
  });
  const choose = (flag: string, known: string[], fallback = known) => {
    const chosen = values[flag]?.split(",") ?? fallback;
    const unknown = chosen.find((name) => !known.includes(name));
    if (unknown !== undefined) throw new UserError(`--${flag} has no "${unknown}". Choose from ${known.join(", ")}.`);
    return chosen;
  };
  const positive = (flag: string, fallback: number) => {
    const number = Number(values[flag] ?? fallback);
    if (!(number > 0 && number < Infinity)) throw new UserError(`--${flag} must be a number above 0.`);
    return number;
  };
  const words = (flag: string) => values[flag]?.split(" ").filter(Boolean) ?? [];

  const { "peer-controller": peerController, "peer-crds": peerCrdFiles = "" } = values;
  const baseline = values.baseline === undefined ? undefined : commitOf(values.baseline);
  const available = ALL.filter((name) => (isPeer(name) ? peerController : name !== "baseline" || baseline));
  const subjects = choose("subjects", ALL, available);
  if (subjects.includes("baseline") && !baseline) {
    throw new UserError("To measure a baseline, give --baseline with a commit, branch or tag.");
  }
  if (subjects.some(isPeer) && !(peerController && peerCrdFiles)) {
    throw new UserError("To measure the peer, give both --peer-controller and --peer-crds.");
  }
  const obstacle = subjects.includes("released") && releaseUnavailable();
  if (obstacle) throw new UserError(`Cannot measure "released": ${obstacle}. Leave it out of --subjects.`);
  const runs = positive("runs", 3);
  return {
    scenarios: choose("only", Object.keys(SCENARIOS)),
    subjects,
    runs,
    peerRuns: positive("peer-runs", runs),
    scale: positive("scale", 1),
    baseline,
    peerController,
    peerCrdFiles,
    nodeFlags: words("node-flags"),
    controllerFlags: words("controller-flags"),
  };
}
