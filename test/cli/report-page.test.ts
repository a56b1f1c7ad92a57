import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { NOTES_ANNOTATION } from "../../src/api/names.js";
import { renderPage } from "../../src/cli/report/page.js";
import { hashOfOutput, templateHash } from "../../src/run/records/entry.js";
import { describeInBrowser, launchBrowser } from "../support/browser.js";

const START = Date.parse("2026-03-02T02:00:00Z");
const ok = (output = "renewed\n") => ({ state: "Succeeded", exitCode: 0, output });
const bad = (output = "disk full\n") => ({ state: "Failed", reason: "TaskFailed", exitCode: 3, output });

/** A run and its record, from each node's list of attempts. Nodes start 100 ms apart, in groups of 500. */
function runOf(attemptsByNode, { task = {}, spec: fields = {}, metadata = {}, status = {} } = {}) {
  const containers = [{ name: "task", image: "busybox:1.36", command: ["renew"], ...task }];
  const attempt = Math.max(...Object.values(attemptsByNode).map(({ length }) => length));
  const spec = { attempt, output: { keep: "All" }, jobTemplate: { spec: { template: { spec: { containers } } } } };
  const record = { entries: new Map(), outputs: new Map() };
  const [results, nodeGroups] = [[], []];
  for (const [index, [node, attempts]] of Object.entries(attemptsByNode).entries()) {
    const entries = attempts.map(({ output, cut, isLeftOut, ...result }, earlier) => {
      const hash = output && hashOfOutput(output);
      if (output && !isLeftOut) record.outputs.set(hash, output);
      const logs = output && [{ role: "task", container: "task", hash, cut }];
      const start = START + earlier * 86_400_000 + index * 100;
      return { ...result, node, attempt: earlier + 1, start, end: start + 4000, template: templateHash(spec), logs };
    });
    const ended = entries.filter(({ state }) => state !== "Running");
    record.entries.set(node, ended);
    results.push({ ...attempts.at(-1), nodes: [node] });
    if (index % 500 === 0) nodeGroups.push({ name: `certs-${nodeGroups.length}`, nodes: [] });
    nodeGroups.at(-1).nodes.push(node);
  }
  const phase = results.some(({ state }) => state === "Failed") ? "Failed" : "Completed";
  const times = { startTime: "2026-03-02T02:00:00Z", completionTime: "2026-03-02T02:09:00Z" };
  const run = {
    metadata: { name: "certs", namespace: "ops", uid: "1", ...metadata },
    spec: { ...spec, ...fields },
    status: { phase, attempt, results, nodeGroups, ...times, ...status },
  };
  return { run, record };
}

const pageOf = ({ run, record }) => renderPage(run, record, START);
const retried = () => runOf({ a: [ok()], b: [bad("locked\n"), ok()], c: [bad(), bad()] });

describe("the report's text", () => {
  it("leaves out every value of env, and the annotations that repeat them", () => {
    const env = [{ name: "TOKEN", value: "hunter2" }];
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2" };
    const { run, record } = runOf(
      { a: [ok()] },
      {
        task: { env, readinessProbe: { httpGet: { port: 80, httpHeaders: env } } },
        spec: { healthChecks: [{ name: "db", probe: { env } }], hooks: [{ name: "chat", env }] },
        metadata: { annotations },
      },
    );
    run.spec.jobTemplate.metadata = { annotations, labels: { env: "production" } };
    const page = pageOf({ run, record });
    expect(page).not.toContain("hunter2");
    expect(page.match(/name: TOKEN/g)).toHaveLength(4);
    expect(page).toContain("env: production");
  });

  it.for([
    [{ ...bad(), cut: "TailBytes" }, "only the end of the log"],
    [{ ...bad(), cut: "Running" }, "still running when its log was read"],
    [{ ...bad(), isLeftOut: true }, "Output of task was left out"],
    [{ state: "Failed", missing: "NoAnswer" }, "Output is missing: the node did not answer"],
  ])("says when output is not whole: %o", ([attempt, words]) => {
    expect(pageOf(runOf({ a: [attempt] }))).toContain(words);
  });

  it("says what it cannot show", () => {
    const { run, record } = retried();
    expect(pageOf({ run, record })).not.toContain('class="notice"');
    expect(pageOf({ run, record: undefined })).toContain("may not read ClusterJobRecords");
    expect(pageOf({ run, record: { entries: new Map(), outputs: new Map() } })).toContain("no record for 3 of");
    expect(pageOf({ run: { ...run, status: undefined }, record })).toContain("No controller has picked");
    const status = { phase: "Running", completionTime: undefined };
    expect(pageOf(runOf({ a: [ok()], b: [{ state: "Running" }] }, { status }))).toContain("has not ended");
    record.entries.get("a")[0].template = "older";
    expect(pageOf({ run, record })).toContain("1 of the nodes last ran another template");
  });
});

describeInBrowser("the report in a browser", () => {
  const served = { page: "", requests: [] };
  const server = createServer((request, response) => {
    served.requests.push(request.url);
    response.setHeader("content-type", "text/html").end(served.page);
  });
  let browser;
  beforeAll(async () => {
    await once(server.listen(0, "127.0.0.1"), "listening");
    browser = await launchBrowser();
  });
  afterAll(async () => {
    await browser?.close();
    server.close();
  });

  async function open(fixture, options = {}) {
    Object.assign(served, { page: pageOf(fixture), requests: [] });
    const page = await browser.newPage(options);
    onTestFinished(() => page.close());
    page.setDefaultTimeout(120_000);
    await page.goto(`http://127.0.0.1:${server.address().port}/report`);
    return page;
  }
  const visible = (page, selector) => page.locator(`${selector}:visible`).allInnerTexts();
  const rows = (page) => visible(page, "#timeline [data-node] > :first-child");

  it("reads without scripts: equal results together, failures first, and a bar for each attempt", async () => {
    const page = await open(retried(), { javaScriptEnabled: false });
    expect(await visible(page, "h1")).toEqual(["certs: Failed 2 of 3 nodes succeeded"]);
    expect(await visible(page, "#results .names")).toEqual(["c", "a b"]);
    expect(await visible(page, "#results pre")).toEqual(["disk full\n", "renewed\n"]);
    expect(await visible(page, "#earlier pre")).toEqual(["locked\n", "disk full\n"]);
    expect(await page.locator("#timeline [data-node] i:visible").count()).toBe(5);
    expect(await page.locator("#filter").isVisible()).toBe(false);
  });

  it("filters by node and by state", async () => {
    const page = await open(retried());
    await page.getByLabel("State").selectOption("Succeeded");
    expect(await rows(page)).toEqual(["a", "b"]);
    expect(await visible(page, "article pre")).toEqual(["renewed\n", "locked\n"]);
    await page.getByLabel("Node").fill("A");
    expect(await rows(page)).toEqual(["a"]);
    expect(await visible(page, "article li")).toEqual(["a"]);
    expect(await visible(page, "output")).toEqual(["Filtered: 1 of 3 nodes are shown."]);
    await page.getByLabel("Node").fill("");
    await page.getByLabel("State").selectOption("Retried");
    expect(await rows(page)).toEqual(["b", "c"]);
  });

  it("folds 5,000 nodes, and unfolds those that a filter finds", async () => {
    const nodes = Array.from({ length: 5000 }, (_, index) => [`node-${index}`, [index % 997 === 996 ? bad() : ok()]]);
    const page = await open(runOf(Object.fromEntries(nodes)));
    expect(await page.locator("#timeline [open]").count()).toBe(0);
    expect(await page.locator("article h3").allInnerTexts()).toEqual([
      "✗ Failed on 5 nodes TaskFailed, exit code 3",
      "✓ Succeeded on 4,995 nodes",
    ]);
    await page.locator("select").selectOption("Failed");
    expect(await rows(page)).toEqual(["node-996", "node-1993", "node-2990", "node-3987", "node-4984"]);
  });

  it("folds the last of many distinct results, but no failure", async () => {
    const nodes = Array.from({ length: 70 }, (_, index) => [`node-${index}`, [(index < 10 ? ok : bad)(`${index}`)]]);
    const page = await open(runOf(Object.fromEntries(nodes)));
    expect(await page.locator("#results > article.Failed").count()).toBe(60);
    expect(await page.locator("#results > details:not([open]) article").count()).toBe(10);
    await page.locator("input").fill("node-9");
    expect(await page.locator("#results > details[open] article:not([hidden]) pre").textContent()).toBe("9");
  });

  it("keeps hostile text as text, and makes no request", async () => {
    const markup = `"'></pre></script></style></title><img src=/img onerror="document.title='run'"><script src=/js></script><!--&lt;`;
    const text = `${markup}\u202e\u200f\0\x1b[31m.`;
    const annotations = {
      [NOTES_ANNOTATION]: JSON.stringify([{ action: text, user: text, time: text, detail: text }]),
    };
    const page = await open(
      runOf(
        { [text]: [{ ...bad(text), reason: text, message: text }] },
        { task: { image: text, command: [text] }, metadata: { annotations }, status: { message: text } },
      ),
    );
    const shown = `${markup}\ufffd\ufffd\ufffd.`;
    for (const selector of ["article pre", "article .message", "article li", "header .message", "td:first-child"]) {
      expect(await visible(page, selector)).toEqual([shown]);
    }
    expect(await page.locator("img, script, [onerror]").count()).toBe(1);
    expect(await page.title()).toBe("certs: Failed");
    expect(await page.content()).not.toMatch(/\p{Bidi_Control}|[^\P{Cc}\n\t]/u);

    // The policy would stop a request even if some markup got through.
    const tries = await page.evaluate(async () => {
      const image = Object.assign(new Image(), { src: "/image" });
      return (await Promise.allSettled([fetch("/fetch"), image.decode()])).map(({ status }) => status);
    });
    expect(tries).toEqual(["rejected", "rejected"]);
    expect(served.requests).toEqual(["/report"]);
  });
});
