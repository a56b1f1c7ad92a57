import { UserError } from "../core/errors.js";

/** Whoever read the output has left, as `head` does. It ends a command without a word. */
export class OutputClosed extends Error {
  override name = "OutputClosed";
}

/**
 * Aborts on SIGINT, SIGTERM or SIGHUP, and when output cannot be written.
 * From this call on, no such signal ends the process, so clean-up can finish.
 */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(name, () => controller.abort(new UserError("Interrupted.")));
  }
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    controller.abort(error.code === "EPIPE" ? new OutputClosed() : error);
  });
  process.stderr.on("error", (error) => controller.abort(error));
  return controller.signal;
}
