import fc from "fast-check";
import { expect, it } from "vitest";
import { TRIGGER_ANNOTATION } from "../api/names.js";
import { decideCron } from "./decide.js";
import { runManifest, viewRun } from "./run-view.js";

const MINUTE = 60_000;
const step = fc.record({
  seconds: fc.nat(200),
  trigger: fc.constantFrom(undefined, undefined, "a", "b"),
  endsRun: fc.boolean(),
  killedBeforeWrite: fc.boolean(),
});

it("fires no tick or trigger twice, and only the latest tick, whatever is lost, ended or deleted", () => {
  fc.assert(
    fc.property(fc.constantFrom("Allow", "Forbid", "Replace"), fc.array(step, { maxLength: 40 }), (policy, steps) => {
      const metadata = { name: "c", creationTimestamp: "2026-01-01T00:00:00Z", annotations: {} };
      const limits = { successfulJobsHistoryLimit: 0, failedJobsHistoryLimit: 0 };
      const cronJob = {
        metadata,
        spec: { schedule: "* * * * *", timeZone: "UTC", concurrencyPolicy: policy, ...limits },
      };
      const fired = new Set();
      let runs = [];
      let now = Date.parse(metadata.creationTimestamp);
      for (const { seconds, trigger, endsRun, killedBeforeWrite } of steps) {
        now += seconds * 1000;
        if (trigger) metadata.annotations[TRIGGER_ANNOTATION] = trigger;
        const ending = endsRun && runs.find(({ active }) => active);
        if (ending) Object.assign(ending, { active: false, end: { succeeded: true, at: now } });

        const { start } = decideCron(cronJob, runs, now);
        if (start) {
          const name = String(start.tick ?? start.trigger.number);
          expect(fired.has(name)).toBe(false);
          if (start.tick) expect(start.tick).toBe(now - (now % MINUTE));
          if (policy !== "Allow") expect(runs.filter(({ active }) => active)).toEqual([]);
          fired.add(name);
          runs.push({ ...start, name, createdAt: now, active: true, finalizerIndex: 0 });
        }
        if (killedBeforeWrite) continue;
        const { status, recorded, replace } = decideCron(cronJob, runs, now);
        cronJob.status = status;
        for (const run of replace) run.deleting = true;
        runs = runs.filter((run) => run.active || !recorded.includes(run));
      }
    }),
    { seed: 1, numRuns: 60 },
  );
});

it("keeps the newest of runs that were made in one second, whether by ticks or triggers", () => {
  const creationTimestamp = "2026-01-01T00:00:00Z";
  fc.assert(
    fc.property(fc.uuid(), fc.array(fc.boolean(), { minLength: 2, maxLength: 12 }), (uid, byTrigger) => {
      const cronJob = {
        metadata: { name: "c", uid, creationTimestamp },
        spec: { schedule: "@daily", timeZone: "UTC", failedJobsHistoryLimit: 1, clusterJobTemplate: {} },
      };
      const runs = [];
      for (const [index, isTrigger] of byTrigger.entries()) {
        const occasion = isTrigger ? { trigger: { value: "v", number: index + 1 } } : { tick: (index + 1) * MINUTE };
        const { metadata } = runManifest(cronJob, occasion, runs);
        const failed = { spec: { attempt: 1 }, status: { phase: "Failed", attempt: 1 } };
        runs.push(viewRun({ metadata: { ...metadata, creationTimestamp }, ...failed }));
      }
      const { expire } = decideCron(cronJob, runs.toReversed(), Date.parse(creationTimestamp));
      expect(expire.map(({ name }) => name).toReversed()).toEqual(runs.slice(0, -1).map(({ name }) => name));
    }),
    { seed: 1, numRuns: 40 },
  );
});
