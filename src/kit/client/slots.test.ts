import { setImmediate as untilIdle } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { Slots } from "./slots.js";

const podsIn = (namespace) => `/api/v1/namespaces/${namespace}/pods`;

/** How many of these requests are sent, if none is ever answered. */
async function sentOf(count, method, path, slots) {
  let sent = 0;
  for (let index = 0; index < count; index++) void slots.use({ method, path }, () => new Promise(() => sent++));
  await untilIdle();
  return sent;
}

test.for([
  ["the same request", 0, "POST", podsIn("stuck")],
  ["another namespace", 1, "POST", podsIn("other")],
  ["another verb", 1, "PATCH", `${podsIn("stuck")}/a`],
  ["a subresource", 1, "POST", `${podsIn("stuck")}/a/eviction`],
  ["another resource", 1, "POST", "/apis/batch/v1/namespaces/stuck/jobs"],
  ["the namespace itself", 1, "GET", "/api/v1/namespaces/stuck"],
])("behind pod creates that hang, %s is sent %i times", async ([, sent, method, path]) => {
  const slots = new Slots();
  expect(await sentOf(50, "POST", podsIn("stuck"), slots)).toBe(32);
  expect(await sentOf(1, method, path, slots)).toBe(sent);
});

test("creates that hang in many namespaces are bounded together, and stop no other request", async () => {
  const slots = new Slots();
  const sent = [];
  for (const namespace of "abcdef") sent.push(await sentOf(50, "POST", podsIn(namespace), slots));
  expect(sent).toEqual([32, 32, 32, 32, 5, 1]);
  const create = (name) => slots.use({ method: "POST", path: podsIn("exempt") }, async () => name);
  expect(await Promise.all(["a", "b", "c"].map(create))).toEqual(["a", "b", "c"]);
  expect(await sentOf(1, "PUT", "/apis/example.com/v1/namespaces/e/things/a/status", slots)).toBe(1);
});

test("a request that hangs keeps no other's reply in memory", async () => {
  const slots = new Slots();
  await sentOf(1, "POST", podsIn("a"), slots);
  const reply = await slots.use({ method: "POST", path: podsIn("a") }, async () => ({})).then((it) => new WeakRef(it));
  await untilIdle();
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  expect(reply.deref()).toBeUndefined();
  expect(await sentOf(32, "POST", podsIn("a"), slots)).toBe(31);
});
