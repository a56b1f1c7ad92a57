import { resolve } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const alias = { "clusterjob/kit": resolve("src/kit/index.ts"), "clusterjob/testing": resolve("src/testing/index.ts") };

// As in scripts/build.js.
const templatesAsText = {
  name: "templates-as-text",
  transform: (text: string, id: string) => (id.endsWith(".tmpl") ? `export default ${JSON.stringify(text)};` : null),
};

// Vitest starts with the largest files. These are small but take long, so the run would end by waiting for them alone.
const SMALL_BUT_SLOW = /\/test\/(faults|model|scaffold)\/|(demo|in-cluster|nodes|restart|run-once)\.test\.ts$/;

// `npm test` must end within 20 minutes on two cores. `npm run test:all` adds these files, and more of the model's histories.
const BEYOND_CI = [
  "test/install/{deploy,node-setup,versions}.test.ts",
  "test/run/{health-on-nodes,maintenance-restart,real-nodes,records-on-nodes}.test.ts",
  "test/cli/{host,node-setup}.test.ts",
  "test/examples/{on-nodes,recipes}.test.ts",
  "test/sandbox/node-commands.test.ts",
  "test/setup/real-nodes.test.ts",
];

class SlowFilesFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => (SMALL_BUT_SLOW.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    // Three clusters keep two cores busy.
    maxWorkers: 3,
    sequence: { sequencer: SlowFilesFirst },
    projects: [
      {
        plugins: [templatesAsText],
        test: { name: "unit", alias, include: ["src/**/*.test.ts", "test/model/**/*.test.ts"], testTimeout: 60_000 },
      },
      {
        test: {
          name: "cluster",
          include: ["test/**/*.test.ts"],
          exclude: [
            "test/model/**",
            ...(process.env.TESTS === "ci" ? BEYOND_CI : []),
            // `npm run test:databases` runs it.
            ...(process.env.DATABASES ? [] : ["test/examples/database-engines.test.ts"]),
          ],
          alias,
          globalSetup: "test/support/global-setup.ts",
          // Kubernetes' programs need a quarter less CPU time with one thread and fewer garbage collections.
          env: { GOMAXPROCS: "1", GOGC: "400", GOMEMLIMIT: "1GiB" },
          testTimeout: 180_000,
          hookTimeout: 180_000,
          maxConcurrency: 8,
          expect: { poll: { timeout: 90_000, interval: 200 } },
        },
      },
    ],
  },
});
