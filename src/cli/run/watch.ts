import type { Command } from "commander";
import type { ClusterJob } from "../../api/cluster-job.js";
import type { Client } from "../../kit/index.js";
import { followRun } from "../view/follow.js";

export interface WatchOptions {
  program: Command;
  signal: AbortSignal;
  /** Whether this command runs the controller. */
  standalone?: boolean;
  dedupe?: boolean;
  diff?: boolean;
  onChange?(run: ClusterJob): void;
}

/** Follows a run to the end of its attempt. On a terminal, it shows the output so far at each approval, and asks. */
export function followAndAsk(client: Client, run: ClusterJob, options: WatchOptions): Promise<ClusterJob> {
  return followRun(client, run, options);
}
