import { expect, onTestFinished, test, vi } from "vitest";
import { namespacesToWatch, warningLogger } from "./controller.js";

test("the server's warnings are logged once an hour, and only so many of them", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const warn = vi.fn();
  const onWarning = warningLogger({ warn });
  for (let node = 0; node < 1000; node++) for (const text of ["deprecated", `pod ${node}`]) onWarning(text);
  expect(warn).toHaveBeenCalledTimes(21);
  expect(warn).toHaveBeenLastCalledWith(expect.stringContaining("dropped"));
  vi.advanceTimersByTime(3_600_000);
  onWarning("deprecated");
  expect(warn).toHaveBeenLastCalledWith({ warning: "deprecated" }, expect.any(String));
});

test("an operator that needs all namespaces says that -n does not limit it", () => {
  const warn = vi.fn();
  expect(namespacesToWatch({ needsAllNamespaces: true }, undefined, "a", { warn })).toBeUndefined();
  expect(warn).toHaveBeenCalledWith({ namespace: "a" }, expect.stringContaining("serves all namespaces"));
});
