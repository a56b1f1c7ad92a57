import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { create } from "tar";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { findKubernetesPrograms } from "./kubernetes.js";

let folder;
let server;
let requests;
/** Replaces the mirror's answer for a file name. */
let faults;

const sha256 = (content) => createHash("sha256").update(content).digest("hex");
const cached = () => readdirSync(join(folder, "cache/clusterjob"));
const writeProgram = (path, content) => {
  mkdirSync(join(folder, path, ".."), { recursive: true });
  writeFileSync(join(folder, path), content, { mode: 0o755 });
};

function etcdArchive(name) {
  writeProgram(`${name}/etcd`, "etcd");
  return create({ cwd: folder, gzip: true, sync: true, portable: true, noMtime: true }, [`${name}/etcd`]).read();
}

function published(path) {
  const file = basename(path);
  if (file === "stable-1.30.txt") return "v1.30.14\n";
  if (file.endsWith(".sha256")) return sha256(path.replace(".sha256", ""));
  if (file.endsWith(".tar.gz")) return etcdArchive(file.replace(".tar.gz", ""));
  if (file !== "SHA256SUMS") return path;
  const names = ["arm64", "amd64"].map((architecture) => `etcd-${path.split("/")[2]}-linux-${architecture}`);
  return names.map((name) => `${sha256(etcdArchive(name))}  ${name}.tar.gz\n`).join("");
}

beforeEach(async () => {
  folder = mkdtempSync(join(tmpdir(), "programs-"));
  requests = [];
  faults = {};
  server = createServer(({ url }, response) => {
    requests.push(url);
    const fault = faults[basename(url)];
    if (fault) fault(response);
    else response.end(published(url));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const mirror = `http://127.0.0.1:${server.address().port}`;
  vi.stubEnv("CLUSTERJOB_KUBERNETES_MIRROR", `${mirror}/kubernetes/`);
  vi.stubEnv("CLUSTERJOB_ETCD_MIRROR", `${mirror}/etcd`);
  vi.stubEnv("CLUSTERJOB_KUBERNETES_VERSION", "");
  vi.stubEnv("CLUSTERJOB_PROGRAMS", "");
  vi.stubEnv("XDG_CACHE_HOME", join(folder, "cache"));
  vi.stubEnv("PATH", join(folder, "bin"));
});

afterEach(() => {
  vi.unstubAllEnvs();
  server.closeAllConnections();
  server.close();
  rmSync(folder, { recursive: true });
});

describe.runIf(process.platform === "linux")("release downloads", () => {
  test("fill the cache, after which only what is missing is asked for", async () => {
    const progress = vi.fn();
    const programs = await findKubernetesPrograms({ kubelet: false, progress });
    expect(readFileSync(programs.kubectl, "utf8")).toMatch(/^\/kubernetes\/v1\.34\.3\/bin\/linux\/\w+\/kubectl$/);
    expect(readFileSync(programs.etcd, "utf8")).toBe("etcd");
    for (const path of Object.values(programs)) expect(statSync(path).mode & 0o111).toBe(0o111);
    expect(progress).toHaveBeenCalledWith("Downloading kube-apiserver");

    requests = [];
    expect(await findKubernetesPrograms({ kubelet: true })).toMatchObject(programs);
    expect(requests.map((url) => basename(url))).toEqual(["kubelet.sha256", "kubelet"]);
  });

  test("take the newest patch of a minor version", async () => {
    vi.stubEnv("CLUSTERJOB_KUBERNETES_VERSION", "1.30");
    const { kubectl } = await findKubernetesPrograms({ kubelet: false });
    expect(readFileSync(kubectl, "utf8")).toContain("/v1.30.14/");
  });

  test("leave out what the user's folder holds", async () => {
    writeProgram("own/etcd", "mine");
    vi.stubEnv("CLUSTERJOB_PROGRAMS", join(folder, "own"));
    expect((await findKubernetesPrograms({ kubelet: false })).etcd).toBe(join(folder, "own/etcd"));
    expect(requests.join()).not.toContain("etcd");
  });

  test("may run side by side", async () => {
    const [first, second] = await Promise.all([1, 2].map(() => findKubernetesPrograms({ kubelet: true })));
    expect(first).toEqual(second);
    expect(cached()).toHaveLength(1);
  });

  test.for([
    [
      "a wrong checksum",
      "kubectl",
      (response) => response.end("other"),
      /kubectl does not match its published SHA-256/,
    ],
    ["no checksum", "SHA256SUMS", (response) => response.end("<html>"), /no SHA-256 is published for .*etcd/],
    ["a missing file", "kubectl", (response) => response.writeHead(404).end(), /kubectl failed \(HTTP 404\)/],
    ["a cut download", "kubectl", (response) => response.write("half", () => response.destroy()), /kubectl failed/],
  ])("cache nothing after %s", async ([, file, fault, cause]) => {
    faults[file] = fault;
    const finding = findKubernetesPrograms({ kubelet: false });
    await expect(finding).rejects.toThrow(cause);
    await expect(finding).rejects.toThrow(/set CLUSTERJOB_PROGRAMS/);
    expect(cached()).toEqual([]);
  });

  test("cache nothing when interrupted", async () => {
    const interrupt = new AbortController();
    faults.kubectl = (response) => response.write("half", () => interrupt.abort(new Error("interrupted")));
    await expect(findKubernetesPrograms({ kubelet: false, signal: interrupt.signal })).rejects.toThrow(/^interrupted$/);
    expect(cached()).toEqual([]);
  });

  test("follow a conda tool that fails, and both causes are given", async () => {
    writeProgram("bin/conda", "#!/bin/sh\necho no such package >&2; exit 1\n");
    faults.kubectl = (response) => response.writeHead(503).end();
    await expect(findKubernetesPrograms({ kubelet: false })).rejects.toThrow(/conda failed \(no such package\).*503/);
  });
});

test.for([
  ["CLUSTERJOB_KUBERNETES_VERSION", "latest", /Use a version such as/],
  ["CLUSTERJOB_PROGRAMS", "/dev/null", /is not a folder/],
  ["XDG_CACHE_HOME", "/dev/null", /Set XDG_CACHE_HOME/],
])("%s=%s is refused", async ([name, value, message]) => {
  vi.stubEnv(name, value);
  await expect(findKubernetesPrograms({ kubelet: false })).rejects.toThrow(message);
});
