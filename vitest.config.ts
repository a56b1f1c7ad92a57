import { resolve } from "node:path";
import { defineConfig } from "vitest/config";

const alias = { "clusterjob/kit": resolve("src/kit/index.ts"), "clusterjob/testing": resolve("src/testing/index.ts") };

export default defineConfig({
  test: {
    // A cluster keeps less than one core busy, since its tests mostly wait.
    maxWorkers: 3,
    projects: [
      { test: { name: "unit", alias, include: ["src/**/*.test.ts", "test/model/**/*.test.ts"], testTimeout: 60_000 } },
      {
        test: {
          name: "cluster",
          include: ["test/**/*.test.ts"],
          // `npm run test:databases` runs the last one.
          exclude: ["test/model/**", ...(process.env.DATABASES ? [] : ["test/examples/database-engines.test.ts"])],
          alias,
          globalSetup: "test/support/global-setup.ts",
          // Kubernetes' programs need a quarter less CPU time with one thread and fewer garbage collections.
          env: { GOMAXPROCS: "1", GOGC: "400", GOMEMLIMIT: "1GiB" },
          testTimeout: 180_000,
          hookTimeout: 180_000,
          maxConcurrency: 8,
          expect: { poll: { timeout: 90_000, interval: 100 } },
        },
      },
    ],
  },
});
