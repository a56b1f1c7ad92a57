import { it } from "vitest";
import { Job } from "../../src/kit/core/builtins.js";
import { hasCode } from "../../src/kit/core/errors.js";
import { parseSyntax } from "../../src/time/cron/parse.js";
import { runManifest, useCluster } from "../support/cluster.js";

const CronJob = { ...Job, kind: "CronJob", plural: "cronjobs" };
const list = (rows) => rows.flatMap((row) => row.split("|"));

const VALID = list([
  "* * * * *|? ? ? ? ?|*/15 * * * *|5/10 * * * *|1-30/7 0-23 1-31 1-12 0-6|0 0 1 JAN-Mar sun,SAT|0 0 * feb/2 mon-5",
  " 0  0\t* *\n* |0\u00a00\u0085* * *|+5 007 * * *|1,,2, * * * *|, * * * *|*-5 * * * *|*-x-y/2 * * * *|0 0 30 2 *",
  "*/100 * * * *|*/+2 * * * *|*/9223372036854775807 * * * *",
  "@yearly|@annually|@monthly|@weekly|@daily|@midnight|@hourly",
  "@every 1s|@every 1h30m|@every 1.5h|@every .5s|@every 1.s|@every 0|@every -0|@every -5m|@every +1ms",
  "@every 1ns1us1\u00b5s1\u03bcs|@every 2562047h|@every -9223372036854775808ns",
]);
const INVALID = list([
  "| |* * * *|* * * * * *|60 * * * *|* 24 * * *|* * 0 * *|* * 32 * *|* * * 0 *|* * * 13 *|* * * * 7|* * * * 1-7",
  "* * L * *|* * 1W * *|* * * * 1#2|* * * * monday|* * * * sat-sun|jan * * * *|5-1 * * * *|1-2-3 * * * *",
  "-1 * * * *|1- * * * *|1-* * * * *|1.0 * * * *|0x1 * * * *|*/0 * * * *|*/-1 * * * *|*/ * * * *|/5 * * * *",
  "*/2/2 * * * *|60/5 * * * *|*/9223372036854775808 * * * *|0\ufeff0 * * *",
  "TZ=UTC 0 0 * * *|CRON_TZ=UTC 0 0 * * *|*-TZ * * * *|@reboot|@DAILY|@daily | @daily",
  "@every|@every |@every 5|@every 00|@every 1d|@every 1H|@every .s|@every 1h30|@every 1h 30m|@every  1h|@every 1h-1m",
  "@every 1.2.3s|@every 2562048h|@every 9223372036854775808ns",
]);

const cluster = useCluster({ controller: false });

async function cronJobTakes(schedule) {
  const { metadata, spec } = runManifest({}, { pod: { restartPolicy: "Never" } });
  const cronJob = { metadata, spec: { schedule, jobTemplate: spec.jobTemplate } };
  try {
    await cluster.sandbox.client.create(CronJob, cronJob, { dryRun: true });
    return true;
  } catch (error) {
    if (hasCode(error, 422) && error.message.includes("spec.schedule")) return false;
    throw error;
  }
}

it.concurrent.for([...VALID, ...INVALID])("judges %j as a CronJob does", async (schedule, { expect }) => {
  const valid = VALID.includes(schedule);
  const verdicts = { cronJob: await cronJobTakes(schedule), ours: typeof parseSyntax(schedule) !== "string" };
  expect(verdicts).toEqual({ cronJob: valid, ours: valid });
});
