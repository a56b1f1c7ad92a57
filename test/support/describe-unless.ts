import { describe, it } from "vitest";

/** A suite that an `obstacle` keeps from running. It is then skipped with a notice, except in CI, where it fails. */
export function describeUnless(obstacle: string | undefined, name: string, body: () => void): void {
  if (!obstacle) {
    describe(name, body);
  } else if (process.env.CI) {
    it(name, () => {
      throw new Error(`CI must run "${name}", but ${obstacle}.`);
    });
  } else {
    // Not console.warn, whose output Vitest can drop when a whole file is skipped.
    process.stderr.write(`Skipping "${name}": ${obstacle}.\n`);
    describe.skip(name, body);
  }
}
