import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { argsFor, flagsIn } from "../../install/workload.js";
import { configSchemaOf, parseConfig, settingsOf } from "./config.js";

const operatorWith = (...schemas) => ({ name: "my-op", controllers: schemas.map((config) => ({ config })) });

const operator = operatorWith(
  z.object({
    apiURL: z.string(),
    retries: z.int().min(0).default(3),
    mode: z.enum(["fast", "safe"]).default("safe"),
    dryRun: z.boolean().default(false),
    ports: z.array(z.int()).default([80]),
  }),
);

test("names flags and variables", () => {
  const named = operatorWith(z.object({ apiURL: z.string(), useHTTPProxy: z.boolean(), s3_bucket: z.string() }));
  expect(settingsOf(named).map(({ flag, variable }) => `${flag} ${variable}`)).toEqual([
    "--api-url MY_OP_API_URL",
    "--use-http-proxy MY_OP_USE_HTTP_PROXY",
    "--s3-bucket MY_OP_S3_BUCKET",
  ]);
});

test("a flag wins over a variable, which wins over a default unless it is empty", () => {
  const env = { MY_OP_API_URL: "variable", MY_OP_RETRIES: "0", MY_OP_MODE: "", MY_OP_DRY_RUN: "1" };
  expect(parseConfig(operator, { apiURL: "007", ports: "1, 2" }, { env })).toEqual({
    apiURL: "007",
    retries: 0,
    mode: "safe",
    dryRun: true,
    ports: [1, 2],
  });
});

test.each([
  [{ apiURL: undefined }, {}, /^--api-url is required.*MY_OP_API_URL/],
  [{ retries: "" }, {}, /^--retries: .*number/],
  [{ retries: "-1" }, {}, /^--retries: .*0/],
  [{ mode: "slow" }, {}, /^--mode: .*fast.*safe/],
  [{ dryRun: "maybe" }, {}, /^--dry-run: .*boolean/],
  [{ ports: "1,x" }, {}, /^--ports: .*number/],
  [{}, { MY_OP_RETRIES: "many" }, /^MY_OP_RETRIES \(--retries\): /],
])("the error for %j and %j names the flag", (flags, env, message) => {
  expect(() => parseConfig(operator, { apiURL: "a", ...flags }, { env })).toThrow(message);
});

test("a refinement of a whole schema holds", () => {
  const range = z.object({ low: z.int(), high: z.int() }).refine(({ low, high }) => low < high, "low is too high");
  expect(() => parseConfig(operatorWith(range, z.object({})), { low: "2", high: "1" })).toThrow("low is too high");
});

test("two schemas may share a field, but not define it twice", () => {
  const region = z.string();
  expect(Object.keys(configSchemaOf(operatorWith(z.object({ region }), z.object({ region }))).shape)).toEqual([
    "region",
  ]);
  expect(() => configSchemaOf(operatorWith(z.object({ region }), z.object({ region: z.int() })))).toThrow('"region"');
});

test.each([{ nested: z.object({}) }, { nested: z.array(z.object({})) }, { "nested field": z.string() }])(
  "a field that cannot be a flag is named (%#)",
  (shape) => expect(() => settingsOf(operatorWith(z.object(shape)))).toThrow(/"nested.* flag/),
);

test("any text survives the Deployment, and the kubelet expands none of it", () => {
  const text = fc.string({ unit: fc.constantFrom(..."$()=,a \n") });
  fc.assert(
    fc.property(text, (apiURL) => {
      const flags = { watchNamespaces: ["a", "b"], config: { apiURL } };
      const args = argsFor(operator, flags);
      expect(args[1].replaceAll("$$", "")).not.toContain("$");
      const deployment = { spec: { template: { spec: { containers: [{ name: "controller", args }] } } } };
      expect(flagsIn(deployment, operator)).toEqual(flags);
    }),
    { seed: 1, numRuns: 40 },
  );
});
