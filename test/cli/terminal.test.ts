import { describe, it } from "vitest";
import { notesOf } from "../../src/api/notes.js";
import { clusterjob, kubectl } from "../support/cli.js";
import { handleOf, useCluster } from "../support/cluster.js";
import { startOnTerminal } from "../support/terminal.js";

const cluster = useCluster({ logs: true });

const CTRL_C = "\x03";
const CTRL_D = "\x04";

/** Starts `run` on a terminal, for nodes a, b, c… Each prints its name, unless the test scripts them otherwise. */
async function runOnTerminal({ onTestFinished }, nodes, flags, { input, prepare } = {}) {
  const fleet = await cluster.fleet(nodes);
  fleet.script((node) => ({ exitCode: 0, log: `said ${node}\n` }));
  const { namespace } = fleet;
  const { kubeconfig = cluster.sandbox.kubeconfig } = (await prepare?.(fleet)) ?? {};
  const args = ["run", "task", "-n", namespace, "-l", `fleet=${namespace}`, ...flags.split(" "), "--", "true"];
  const terminal = startOnTerminal(args, { kubeconfig, input });
  onTestFinished(terminal.stop);
  const task = handleOf(cluster.sandbox.client, { namespace, name: "task" });
  const approvals = async () =>
    notesOf(await task.find()).flatMap(({ action, detail }) => (action === "approve" ? detail : []));
  return { fleet, terminal, task, approvals };
}

describe.concurrent.runIf(process.platform === "linux")("on a terminal", () => {
  it("asks before the run and at each gate, although standard input held the file", async (context) => {
    const { expect } = context;
    const input = JSON.stringify({
      apiVersion: "v1",
      kind: "Pod",
      spec: { containers: [{ name: "t", image: "i:1" }] },
    });
    const flags = "-f - --canary 1 --batch 2 --approve every-group --diff";
    const { fleet, terminal, task, approvals } = await runOnTerminal(context, 4, flags, { input });
    expect(await terminal.shows("[y/N] ")).toMatch(
      /^3 groups, .*task-0 +2 nodes.*A failed canary stops the run.*Run on 4 nodes/s,
    );
    expect(await task.find()).toBeUndefined();
    terminal.type("y\r");

    await terminal.shows("Start group task-canary on 1 node? [y/n] ");
    terminal.type("\r");
    await terminal.shows("[y/n] ");
    expect(fleet.started()).toEqual([]);
    terminal.type("y\r");
    expect(await terminal.shows("Start group task-0 on 2 nodes?")).toContain(` | said ${fleet.started()[0]}\n`);
    expect(fleet.started()).toHaveLength(1);
    terminal.type("yes\r");
    const shown = await terminal.shows("Start group task-1 on 1 node?");
    expect(shown.match(/said \w/g)).toHaveLength(3);
    expect(shown).toMatch(/Output of task-0:\n.*\n- {2}said \w\n\+ {2}said \w\n.*Succeeded on 3 nodes/s);
    expect(terminal.raw()).toContain("\x1b[32m+  said");
    terminal.type("Y\r");

    expect(await terminal.code).toBe(0);
    expect(fleet.started()).toEqual(["a", "b", "c", "d"]);
    expect(await approvals()).toEqual(["group task-canary", "group task-0", "group task-1"]);
  });

  it("starts nothing after a no, and shows the groups although it may not read runs", async (context) => {
    const prepare = (fleet) => userWith(fleet, "clusterrole", "--verb=list --resource=nodes");
    const { terminal, task } = await runOnTerminal(context, 2, "--batch 1", { prepare });
    await terminal.shows("2 groups");
    await terminal.shows("[y/N] ");
    terminal.type("\r");
    await terminal.shows("Nothing was started");
    context.expect([await terminal.code, await task.find()]).toEqual([2, undefined]);
  });

  it.for([
    ["no", "n\r"],
    ["Ctrl-C", CTRL_C],
  ])(
    "takes neither --yes nor earlier keys for an approval, and leaves the run waiting after %s",
    async ([, keys], context) => {
      const { expect } = context;
      let end;
      const prepare = (fleet) => {
        end = fleet.hold();
      };
      const flags = "--yes --canary 1 --approve after-canary";
      const { fleet, terminal, task, approvals } = await runOnTerminal(context, 2, flags, { prepare });
      await terminal.shows("1 running");
      terminal.type("y\ry");
      await terminal.shows("y\n");
      end("a");
      end("b");
      await terminal.shows("[y/n] ");
      terminal.type("\r");
      await terminal.shows("[y/n] ");
      terminal.type(keys);
      expect(await terminal.code).toBe(2);
      expect(terminal.text()).toContain(`clusterjob cancel task -n ${fleet.namespace}`);
      await task.waitsFor("AwaitingApproval");
      expect([fleet.started(), await approvals()]).toEqual([["a"], []]);

      const words = terminal
        .text()
        .match(/To go on: +clusterjob (.*)/)[1]
        .split(" ");
      const { code, stdout, stderr } = await clusterjob(words, cluster.sandbox);
      expect([code, stdout, fleet.started()]).toEqual([0, expect.stringContaining("Completed"), ["a", "b"]]);
      expect(stderr).not.toContain("Approve the next group");
    },
  );

  it("withdraws the question when someone else approves, and carries no key over to the next", async (context) => {
    const flags = "--yes --script - --batch 1 --approve every-group";
    const { fleet, terminal, task } = await runOnTerminal(context, 2, flags, { input: "uptime" });
    await terminal.shows("Start group task-0 on 1 node? [y/n] ");
    terminal.type("y");
    await terminal.shows("y");
    await task.edit({ approvedGroupCount: 1 });
    await terminal.shows("The run has changed meanwhile.");
    await terminal.shows("Start group task-1 on 1 node? [y/n] ");
    terminal.type("\r");
    await terminal.shows("[y/n] ");
    await task.edit({ cancel: true });
    await terminal.shows("Failed (Cancelled)");
    context.expect([await terminal.code, fleet.started().length]).toEqual([1, 1]);
  });

  it("shows the output during a soak, and ends when the run is deleted during the question", async (context) => {
    const { terminal, task } = await runOnTerminal(context, 2, "--yes --canary 1 --soak 1h --approve after-canary");
    await terminal.shows("| said a");
    await terminal.shows("Soaking");
    await task.edit({ strategy: { soakSeconds: 0 } });
    context.expect(await terminal.shows("[y/n] ")).not.toContain("said a");
    await task.delete();
    await terminal.shows("was deleted before it ended");
    context.expect(await terminal.code).toBe(2);
  });

  it.for([
    ["the input ends", CTRL_D],
    ["the user may not approve", "y\r"],
  ])("goes on following, and names the command, if %s", async ([, keys], context) => {
    const prepare = (fleet) => userWith(fleet, "role", "--verb=create,get,list,watch --resource=clusterjobs,pods");
    const { fleet, terminal, task } = await runOnTerminal(context, 1, "--yes --approve every-group", { prepare });
    await terminal.shows("[y/n] ");
    terminal.type(keys);
    await terminal.shows(`Approve the next group: clusterjob approve task -n ${fleet.namespace}`);
    await task.edit({ approvedGroupCount: 1 });
    await terminal.shows("task: Completed");
    context.expect(terminal.text().match(/\[y\/n\]/g)).toHaveLength(1);
  });
});

async function userWith({ namespace }, role, rules) {
  for (const line of [
    `${role} ${namespace} ${rules}`,
    `${role}binding ${namespace} --${role}=${namespace} --serviceaccount=${namespace}:default`,
  ]) {
    await kubectl(cluster.sandbox, ["-n", namespace, "create", ...line.split(" ")]);
  }
  return { kubeconfig: await cluster.sandbox.kubeconfigFor({ name: "default", namespace }) };
}
