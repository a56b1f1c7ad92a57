import { expect, it } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { deployFiles } from "./install/deploy-files.js";
import { operator } from "./operator.js";

const files = deployFiles(operator, manifest.description);

it.each(Object.keys(files))("deploy/%s is current: if not, run `npm run generate`", async (path) => {
  await expect(files[path]).toMatchFileSnapshot(`../deploy/${path}`);
});
