import { expect, test } from "vitest";
import { UNGATED_ANNOTATION } from "../../../api/names.js";
import { authoredMetadata } from "./server-additions.js";

test("a copy of one of our pods does not keep the time at which its gate was lifted", () => {
  const annotations = { team: "platform", [UNGATED_ANNOTATION]: "2030-01-07T12:00:00Z" };
  expect(authoredMetadata({ annotations })).toEqual({ annotations: { team: "platform" } });
});
