import { UserError } from "../core/errors.js";

/** The reader of our output has closed the pipe, as `head` does. The command then ends without a message. */
export class OutputClosed extends Error {
  override name = "OutputClosed";
}

/**
 * Returns a signal that aborts on SIGINT, SIGTERM or SIGHUP, and when output cannot be written. After this call those
 * signals no longer kill the process, so that clean-up can finish.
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
