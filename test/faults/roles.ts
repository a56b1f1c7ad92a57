import { expect } from "vitest";
import { readIdentity } from "../../src/run/task/child-identity.js";

const roles = new Map();

/** The role of a pod that a node ran. It is "task" for every pod of a fleet without `scriptRoles`. */
export const roleOf = ({ namespace, pod }) => roles.get(`${namespace}/${pod}`) ?? "task";

/** Gives each role a script, which gets the node and the run's name. Returns a way to ask what the nodes ran in a role. */
export function scriptRoles(fleet, scripts) {
  fleet.script((node, { metadata }) => {
    const { role, run } = readIdentity(metadata.annotations);
    roles.set(`${metadata.namespace}/${metadata.name}`, role);
    return scripts[role]?.(node, run);
  });
  return (role) => fleet.executions().filter((execution) => roleOf(execution) === role);
}

export const image = "busybox:1.36";
export const HOOKS = [{ name: "chat", events: ["Completed", "Failed"], pod: { image } }];

/** A side pod may land on a node that another run drains. That try is stopped, and only then may there be another. */
export function expectCalledOnce(hooks, earlier) {
  expect(hooks.map(({ exitCode }) => exitCode).join(), "the exit codes of a hook's pods").toMatch(/^(143,)*0$/);
  expect(hooks[0].startedAt, "a hook starts after its run's other pods").toBeGreaterThanOrEqual(lastEndOf(earlier));
}

export const lastEndOf = (executions) => Math.max(...executions.map(({ endedAt = Infinity }) => endedAt));

export function expectInOrder(groups) {
  for (const [index, group] of groups.slice(1).entries()) {
    for (const { namespace, pod, startedAt } of group) {
      const label = `${namespace}/${pod} starts after the group before has ended`;
      expect(startedAt, label).toBeGreaterThanOrEqual(lastEndOf(groups[index]));
    }
  }
}
