import type { StepName } from "../../api/reasons.js";
import { followVerify } from "../task/follow/verify.js";
import type { NodeUpdate } from "../task/task.js";
import { followCheck } from "./check.js";
import { followDrain } from "./drain.js";
import type { MaintenanceFacts, StepFacts } from "./facts.js";
import { awaitLoadBalancers } from "./load-balancers.js";
import { followMaintenanceTask } from "./run-task.js";

/** Judges a node at one step. Succeeded without a reason leads to the next step. Any other final result ends the node. */
type FollowStep = (facts: StepFacts) => NodeUpdate;

type Settings = Pick<MaintenanceFacts, "maintenance" | "task">;

interface Step {
  /** Undefined if the run does not ask for this step. */
  followerFor(settings: Settings): FollowStep | undefined;
  /** If the run cordons at all, the node is cordoned during this step. */
  cordoned: boolean;
  /** By this step the task may have changed the node, so a failure leaves it cordoned. */
  taskHasBegun: boolean;
}

/** The steps of a node under maintenance, in order. The node's claim says which one it is at. */
export const STEPS: Record<StepName, Step> = {
  Checking: {
    followerFor: ({ maintenance: { check } }) => check && ((facts) => followCheck(check, facts)),
    cordoned: false,
    taskHasBegun: false,
  },
  LeavingLoadBalancers: {
    followerFor: ({ maintenance: { excludeFromLoadBalancers: options } }) =>
      options && ((facts) => awaitLoadBalancers(options, facts)),
    cordoned: true,
    taskHasBegun: false,
  },
  Draining: {
    followerFor: ({ maintenance: { drain } }) => drain && ((facts) => followDrain(drain, facts)),
    cordoned: true,
    taskHasBegun: false,
  },
  RunningTask: { followerFor: () => followMaintenanceTask, cordoned: true, taskHasBegun: true },
  Verifying: {
    followerFor: ({ task }) => task.verify && ((facts) => followVerify(task, facts.node.claim.since, facts)),
    cordoned: true,
    taskHasBegun: true,
  },
};

const ORDER = Object.keys(STEPS) as StepName[];

/** The first step that the run asks for after `current`, or its very first. Undefined after the last. */
export function nextStep(settings: Settings, current?: StepName): StepName | undefined {
  const later = current ? ORDER.slice(ORDER.indexOf(current) + 1) : ORDER;
  return later.find((name) => STEPS[name].followerFor(settings));
}
