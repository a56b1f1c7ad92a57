import fc from "fast-check";
import { expect, test } from "vitest";
import { ApiError, ConnectionError } from "../core/errors.js";
import { OwnWrites } from "./own-writes.js";
import { IndexedStore } from "./store.js";

const ref = { name: "a" };

/** The history of one object, and a cache that trails it. Versions are opaque; `position` is for the test alone. */
function world() {
  const store = new IndexedStore();
  const objects = new OwnWrites(store, ({ metadata }) => metadata);
  const history = [];
  const append = () => {
    const position = history.length;
    history.push({ position, metadata: { ...ref, resourceVersion: `${(position * 7919) % 10007}` } });
    return history[position];
  };
  const deliver = (count) => {
    const position = Math.min((store.get(ref)?.position ?? -1) + count, history.length - 1);
    store.put("a", { view: history[position] });
    objects.prune(ref);
  };
  append();
  deliver(1);
  return { objects, history, append, deliver };
}

test("never lets a pass act on an object older than a write that landed", async () => {
  const step = fc.oneof(
    fc.constant({ foreignWrite: true }),
    fc.record({ deliver: fc.integer({ min: 1, max: 3 }) }),
    fc.record({ fault: fc.constantFrom("none", "lost reply", "lost request", "refused"), meanwhile: fc.nat(2) }),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 60, size: "max" }), async (steps) => {
      const { objects, history, append, deliver } = world();
      let landed = 0;
      let current = {};
      const send = (base) => async () => {
        const { fault, meanwhile } = current;
        if (fault === "lost request") throw new ConnectionError();
        if (fault === "refused") throw new ApiError({ code: 403, message: "refused" });
        if (base.position !== history.length - 1) throw new ApiError({ code: 409, message: "conflict" });
        const reply = append();
        landed = reply.position;
        deliver(meanwhile);
        if (fault === "lost reply") throw new ConnectionError();
        return reply;
      };
      for (current of steps) {
        if (current.foreignWrite) append();
        else if (current.deliver) deliver(current.deliver);
        else if (await objects.settle(ref).catch(() => false)) {
          const base = objects.get(ref);
          expect(base.position).toBeGreaterThanOrEqual(landed);
          expect([...objects.values()]).toEqual([base]);
          await objects.write(base, send(base)).catch(() => {});
        }
      }
      current = { fault: "none", meanwhile: 0 };
      deliver(history.length);
      expect(await objects.settle(ref)).toBe(true);
      expect(objects.get(ref)).toEqual(history.at(-1));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("stops repeating a write of unknown outcome once the server calls it invalid", async () => {
  const { objects } = world();
  const failures = [new ApiError({ code: 422, message: "invalid" }), new ConnectionError()];
  await expect(objects.write(objects.get(ref), () => Promise.reject(failures.pop()))).rejects.toThrow();
  expect(await objects.settle(ref)).toBe(true);
  expect(failures).toEqual([]);
});
