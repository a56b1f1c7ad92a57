import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { kubectl, startClusterjob } from "../support/cli.js";
import { describeOnRealNodes } from "../support/real-nodes.js";

/** Starts the program with a temporary folder of its own, by which anything that it leaves behind is known. */
function start(...args) {
  const folder = mkdtempSync(join(tmpdir(), "demo-"));
  const program = startClusterjob(args, { env: { TMPDIR: folder } });
  onTestFinished(async () => {
    program.child.kill("SIGTERM");
    await program.ended;
    rmSync(folder, { recursive: true, force: true });
  });
  return { ...program, leftovers: () => [...readdirSync(folder), ...processesAndMountsIn(folder)] };
}

function processesAndMountsIn(folder) {
  if (process.platform !== "linux") return [];
  const commandLines = readdirSync("/proc")
    .filter(Number)
    .map((pid) => `/proc/${pid}/cmdline`);
  return ["/proc/mounts", ...commandLines].filter((path) => {
    try {
      return readFileSync(path, "utf8").includes(folder);
    } catch {
      return false; // The process has ended.
    }
  });
}

test("demo --simulate says so and shows no output from nodes", async () => {
  const { ended, leftovers } = start("demo", "--simulate");
  const { code, stdout, stderr } = await ended;
  expect(stderr).toContain("The nodes are simulated");
  expect(stdout).toMatch(/^ClusterJob hello: Completed.*\n$/);
  expect(code).toBe(0);
  expect(leftovers()).toEqual([]);
});

test("demo cleans up when its terminal goes away during the start", async () => {
  const { child, output, ended, leftovers } = start("demo");
  await expect.poll(() => output.stderr).toContain("Starting the control plane");
  child.stdout.destroy();
  child.stderr.destroy();
  child.kill("SIGHUP");
  expect((await ended).code).toBe(2);
  expect(leftovers()).toEqual([]);
});

describeOnRealNodes("on real nodes", () => {
  test("demo prints each node's own output, group by group", async () => {
    const { ended, leftovers } = start("demo");
    const { code, stdout, stderr } = await ended;
    expect(stderr.match(/^Group .*/gm), stderr).toEqual([
      "Group hello-0 started on node-1, node-2",
      "Group hello-0 ended",
      "Group hello-1 started on node-3",
      "Group hello-1 ended",
    ]);
    expect(stdout.trimEnd().split("\n")).toEqual([
      ...["node-1", "node-2", "node-3"].map((node) => `${node} | Hello from ${node}, whose /etc/hostname says ${node}`),
      expect.stringContaining("Completed"),
    ]);
    expect(code).toBe(0);
    expect(leftovers()).toEqual([]);
  });

  test("demo leaves nothing after Ctrl-C in mid-run", async () => {
    const { child, output, ended, leftovers } = start("demo");
    await expect.poll(() => output.stderr).toContain("Group hello-0 started");
    child.kill("SIGINT");
    expect((await ended).code).toBe(2);
    expect(leftovers()).toEqual([]);
  });

  test("plain kubectl works against sandbox, and Ctrl-C leaves nothing", async () => {
    const { child, output, ended, leftovers } = start("sandbox", "--nodes", "2");
    await expect.poll(() => output.stdout + output.stderr).toMatch(/^export KUBECONFIG=.*kubectl is at/s);
    const kubeconfig = output.stdout.match(/^export KUBECONFIG=(.*)\n$/)[1];
    const sandbox = {
      kubeconfig,
      directory: dirname(kubeconfig),
      kubectl: output.stderr.match(/kubectl is at (.*)/)[1],
    };
    async function run(line) {
      const result = await kubectl(sandbox, line.split(" "));
      expect(result).toMatchObject({ code: 0 });
      return result.stdout;
    }

    await run("apply -f examples/hello.yaml");
    await run("wait --for=condition=Complete clj/hello --timeout=90s");
    expect(await run("get clj")).toMatch(/hello +Completed/);
    expect(await run("describe clj hello")).toMatch(/Phase: +Completed/);
    expect(await run("logs -l cluster-batch.beer1.com/name=hello")).toContain("Hello from node-2");
    await run("delete clj hello");
    await expect.poll(() => run("get jobs,pods -o name")).toBe("");

    child.kill("SIGINT");
    expect((await ended).code).toBe(0);
    expect(leftovers()).toEqual([]);
  });
});
